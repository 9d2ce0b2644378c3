/*
 * Load: whether a host had idle CPUs while a vCPU waited
 *
 * Running sums answer that for any wait, from their values at its two ends: of the idle CPUs, and
 * of how far those could have served the vCPUs that waited. Another is kept for each set of CPUs
 * that some vCPU may use, and is of the time in which a tenth of that set was idle. Under core
 * scheduling, a CPU is idle only if its core is.
 */
#pragma once

#include "dom0/analysis/reports/reports.h"

enum {
	/* If fewer than one CPU in this many is idle, all count as busy. */
	XT_CPUS_PER_SPARE = 10,
};

enum xt_confinement {
	XT_CONFINEMENT_NOT_KNOWN,
	XT_UNCONFINED,
	XT_CONFINED_BY_AFFINITY,
	XT_CONFINED_BY_POOL,
};

/* The CPUs that some vCPUs may use. */
struct xt_allowed {
	enum xt_confinement confinement;
	uint32_t count;
	uint32_t idle;
	uint64_t since;
	uint64_t spare_ticks;
	uint8_t cpus[XT_HOST_CPUS / 8];
};

/* Start it zeroed, and begin it. */
struct xt_load {
	uint16_t host;
	struct xt_load_cpu *cpus; /* by id */
	struct xtp_map *sets;
	uint32_t idle;
	uint32_t waiting;
	uint64_t since;
	double servable_ticks;
	uint64_t any_idle_ticks;
	double idle_cpu_ticks;
};

/* The sums at one time, or their growth since. */
struct xt_load_mark {
	double servable;
	uint64_t any_idle;
	uint64_t spare;
	double idle_cpus; /* summed over the CPUs */
};

/* Returns false if memory runs out. */
bool xt_load_begin(struct xt_load *load, struct xtp_run *run, uint16_t host);

/* A vCPU's own list of CPUs in a domain's affinity, which ends at a space; or NULL. */
const char *xt_find_own_affinity(const char *affinity, uint16_t vcpu);

/* Whether @who prefers some, but not all, of the CPUs that it may use. Xen ignores any other. */
bool xt_has_soft_affinity(struct xtp_run *run, struct xtp_who who);

/* The CPUs that @who may use, by its pool and, if @trusts_affinity, its affinity. Or NULL. */
struct xt_allowed *xt_load_find_allowed(struct xt_load *load, struct xtp_run *run,
					struct xtp_who who, bool trusts_affinity);

static inline bool xt_allowed_has(const struct xt_allowed *allowed, uint16_t cpu)
{
	return allowed->cpus[cpu / 8] >> cpu % 8 & 1;
}

void xt_load_set_idle(struct xt_load *load, const struct xtp_trace *trace, uint16_t cpu,
		      bool is_idle, uint64_t time);
void xt_load_add_waiting(struct xt_load *load, int more, uint64_t time);
struct xt_load_mark xt_load_mark(const struct xt_load *load, const struct xt_allowed *allowed,
				 uint64_t time);
