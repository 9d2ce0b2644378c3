/*
 * The statistics of `top`: what each domain did in one period after another, from a live trace
 *
 * A vCPU that never changes state has no record, so the tracker cannot tell a busy one from an idle
 * one. The caller may ask Xen, and give the answer as a hint. That counts only if the period then
 * passes with no record of that vCPU and no gap, which proves that its state held throughout.
 */
#pragma once

#include "dom0/live/top_devices.h"
#include "dom0/trace/live/live_trace.h"

struct xt_usage {
	uint64_t cycles[XT_RUNSTATE_UNKNOWN]; /* of all its vCPUs; the rest is unknown */
	uint64_t exits;
	uint64_t hypercalls;
	bool is_offline_at_an_end; /* of the period, in some vCPU */
};

struct xt_period {
	uint64_t cycles;
	uint64_t lost_records;
	uint64_t gaps; /* of unknown size */
	/* These include what happened while it was not known who ran. */
	uint64_t exits;
	uint64_t hypercalls;
	struct xt_usage domains[XT_DOMAIN_IDLE]; /* by id */
};

struct xt_top_stats;

/* @host is as for xt_live_trace_create(), with its online CPUs. NULL means no memory. */
struct xt_top_stats *xt_top_stats_create(const struct xt_traced_host *host);
void xt_top_stats_destroy(struct xt_top_stats *stats); /* accepts NULL */

/* The caller adds to it, and may advance it within a period. */
struct xt_live_trace *xt_top_stats_borrow_trace(struct xt_top_stats *stats);

/*
 * Begin a period at @time, which for all but the first is where the last one ended. If the tracker
 * has far more vCPUs than the @vcpu_count that exist, it starts afresh.
 */
int xt_top_stats_begin_period(struct xt_top_stats *stats, uint64_t time, size_t vcpu_count,
			      struct xt_error *err);

/* Whether the last period ended with the vCPU's state unknown to the tracker. */
bool xt_top_stats_wants_hint(struct xt_top_stats *stats, struct xt_vcpu_id who);

/* What Xen said of a vCPU, even an idle one, at some moment of this period. @cpu counts if it was
 * running. */
void xt_top_stats_hint(struct xt_top_stats *stats, struct xt_vcpu_id who, enum xt_runstate state,
		       uint16_t cpu);

/* Advance to @time, and end the period. The next one overwrites it. NULL means no memory. */
const struct xt_period *xt_top_stats_end_period(struct xt_top_stats *stats, uint64_t time);

/* These are of the period that has ended, and last until the next one begins. */
const uint64_t *xt_top_stats_borrow_vcpu_cycles(struct xt_top_stats *stats, struct xt_vcpu_id who);
const struct xt_top_devices *xt_top_stats_borrow_devices(const struct xt_top_stats *stats);

/*
 * What `why` says of that period. A vCPU that is unplugged, has shut down or waits for a stuck qemu
 * looks paused unless the period shows both ends of that. Such a verdict is unknown unless Xen
 * said, at either end, that the domain @is_paused.
 */
struct xt_top_verdict xt_top_stats_judge(const struct xt_top_stats *stats, uint16_t domain,
					 bool is_paused);
