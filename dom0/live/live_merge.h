/*
 * The live merge: how far a live trace may advance, which events are printed, and which are
 * triggers
 *
 * It has no thread, clock or hypervisor of its own. live_reader.c has those, and passes in the
 * time.
 */
#pragma once

#include "dom0/live/queue.h"

struct xt_live_merge_options {
	const struct xt_live_reader_options *given; /* its Xen, name and rate are not used */
	struct xt_traced_host host;		    /* as for xt_live_trace_create() */
	void (*print)(void *context, struct xt_span lines);
	bool (*is_down)(void *context, struct xt_vcpu_id who); /* for good, and not just paused */
	void *context;
};

struct xt_live_merge;

/* NULL means no memory. */
struct xt_live_merge *xt_live_merge_create(const struct xt_live_merge_options *options);
void xt_live_merge_destroy(struct xt_live_merge *merge); /* accepts NULL */

/* For adding Xen's records and the domains. */
struct xt_live_trace *xt_live_merge_borrow_trace(struct xt_live_merge *merge);

/* Runs are numbered from 0. One whose events are refused gets a note. */
void xt_live_merge_receive(struct xt_live_merge *merge, const struct xt_msg *msg);

/* Compile the filters against the events and domains so far. -EINVAL comes with @fault. */
int xt_live_merge_compile(struct xt_live_merge *merge, struct xt_filter_fault *fault,
			  struct xt_error *err);

/* Whether the lines, the filters or the triggers need to know who runs. */
bool xt_live_merge_needs_running(const struct xt_live_merge *merge);

/*
 * Print and match what can be, at @now_tsc. Xen's records are complete up to @xen_tsc, which is 0
 * while that is not known, and XT_STREAM_ENDED if no more will come. Returns 0 or -ENOMEM.
 */
int xt_live_merge_advance(struct xt_live_merge *merge, uint64_t now_tsc, uint64_t xen_tsc);

/* Print and match the rest, and say what was late or not seen. Returns 0 or -ENOMEM. */
int xt_live_merge_finish(struct xt_live_merge *merge);

bool xt_live_merge_take_trigger(struct xt_live_merge *merge, struct xt_trigger *trigger);
