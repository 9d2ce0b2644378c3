/*
 * The meter: what each domain did in one period after another, from the merger's events
 *
 * A vCPU that never changes state has no record, so the tracker cannot tell a busy one from an idle
 * one. The caller may ask Xen, and give the answer as a hint. That counts only if the period then
 * passes with no record of that vCPU and no gap, which proves that its state held throughout.
 */
#pragma once

#include "dom0/state/tracker.h"

struct xt_usage {
	uint64_t cycles[XT_RUNSTATE_UNKNOWN]; /* of all its vCPUs; the rest is unknown */
	uint64_t exits;
	uint64_t hypercalls;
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

/* The first period begins at @time. @is_amd tells how to read VM exits. NULL means no memory. */
struct xt_top_stats *xt_top_stats_create(uint64_t time, bool is_amd);
void xt_top_stats_destroy(struct xt_top_stats *meter); /* accepts NULL */

/* An xt_event_handler. */
void xt_top_stats_follow(void *context, const struct xt_event *event);

/* Between periods: if it knows of far more vCPUs than the @vcpu_count that exist, start afresh. */
void xt_top_stats_forget_departed(struct xt_top_stats *meter, size_t vcpu_count);

/* Whether the last period ended with the vCPU's state unknown to the tracker. */
bool xt_top_stats_wants_hint(struct xt_top_stats *meter, struct xt_vcpu_id who);

/* What Xen said of a vCPU at some moment of this period. @cpu counts if it was running. */
void xt_top_stats_hint(struct xt_top_stats *meter, struct xt_vcpu_id who, enum xt_runstate state,
		       uint16_t cpu);

/* End the period at @time. The answer is valid until the next event. NULL means no memory. */
const struct xt_period *xt_top_stats_end_period(struct xt_top_stats *meter, uint64_t time);
