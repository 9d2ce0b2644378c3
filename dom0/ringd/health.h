/*
 * CPUs whose records vanish uncounted
 *
 * Only the CPUs that were online when the buffers were allocated have one. On most hosts a CPU
 * that goes offline also loses its buffer until the next boot, while Xen's table still lists
 * it. Neither writes a LOST record. We watch each CPU's idle time, which is 0 while it is
 * offline, and which shows that it must have switched between vCPUs.
 *
 * A check is xt_health_sample(), then a pass over the rings, then xt_health_judge().
 */
#pragma once

#include "dom0/collect/drain.h"

enum xt_condition {
	XT_CPU_FINE,
	XT_CPU_OFFLINE,
	XT_CPU_BACK_ONLINE,
	XT_CPU_SILENT,
	XT_CPU_UNBUFFERED_OFFLINE,
	XT_CPU_UNBUFFERED,
	XT_CONDITION_COUNT,
};

struct xt_cpu_sample {
	uint64_t idle_ns;
	uint64_t windows;
};

struct xt_cpu_health {
	enum xt_condition condition;
	uint64_t unrecorded_since_tsc;
	struct xt_cpu_sample before;
	struct xt_cpu_sample now;
};

/* Start it zeroed. */
struct xt_health {
	struct xt_cpu_health cpus[XT_MAX_CPUS];
	uint64_t before_ns;
	uint64_t now_ns;
	uint64_t before_tsc;
	uint64_t now_tsc;
	bool is_losing_records; /* on some CPU */
	bool has_hotplug;	/* the caller's: Xen gives a buffer to each CPU that comes online */
};

void xt_health_sample(struct xt_health *health, const struct xt_drain *drain,
		      const uint64_t *idle_ns, uint64_t now_ns);

/*
 * @switching has the CPUs whose context switches were traced since the sample before. Returns
 * the CPUs whose condition has changed, and marks gaps for those that are not being recorded.
 */
struct xt_cpuset xt_health_judge(struct xt_health *health, struct xt_drain *drain,
				 const struct xt_cpuset *switching);

/* One note for each bad condition among @cpus. */
void xt_health_explain(const struct xt_health *health, const struct xt_cpuset *cpus,
		       const struct xt_notes *notes);
