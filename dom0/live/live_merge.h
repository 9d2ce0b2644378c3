/*
 * The live merge: what the live reader decides. live_reader.c is how it waits and listens.
 *
 * It has no thread, clock or hypervisor of its own, and is told the time.
 */
#pragma once

#include "dom0/live/scene.h"

struct xt_live_merge_options {
	const struct xt_live_reader_options *given; /* all but its Xen; the rate must be known */
	uint32_t cpu_count;			    /* 0 with no hypervisor */
	struct xt_platform platform;
	struct xt_notes notes;
	void (*print)(void *context, struct xt_span lines);
	bool (*is_down)(void *context, struct xt_vcpu_id who); /* for good, and not just paused */
	void *context;
};

struct xt_live_merge;

struct xt_live_merge *
xt_live_merge_create(const struct xt_live_merge_options *options); /* or NULL */
void xt_live_merge_destroy(struct xt_live_merge *live_merge);	   /* accepts NULL */

struct xt_scene *xt_live_merge_borrow_scene(struct xt_live_merge *live_merge);

/* These are as in live_reader.h. Runs are numbered from 0. One whose events are refused gets a
 * note. */
void xt_live_merge_add_run(struct xt_live_merge *live_merge,
			   const struct xt_live_reader_node *node);
void xt_live_merge_add_classes(struct xt_live_merge *live_merge, int run,
			       struct xt_span events_xml);
void xt_live_merge_add_anchor(struct xt_live_merge *live_merge, int run,
			      const struct xt_anchor *anchor);
void xt_live_merge_add_packet(struct xt_live_merge *live_merge, int run, struct xt_span packet);
void xt_live_merge_set_watermark(struct xt_live_merge *live_merge, int run, uint64_t node_time);
void xt_live_merge_end_run(struct xt_live_merge *live_merge, int run);

/* An xt_window_handler. */
void xt_live_merge_add_window(void *context, uint32_t cpu, const uint32_t *records, size_t len);

/*
 * Print and match what can be, at @now_tsc. Xen's records are complete up to @xen_tsc, which is 0
 * while that is not known, and XT_STREAM_ENDED if no more will come. Returns 0 or -ENOMEM.
 */
int xt_live_merge_advance(struct xt_live_merge *live_merge, uint64_t now_tsc, uint64_t xen_tsc);

/* Print and match the rest, and say what was late or not seen. Returns 0 or -ENOMEM. */
int xt_live_merge_finish(struct xt_live_merge *live_merge);

bool xt_live_merge_take_trigger(struct xt_live_merge *live_merge, struct xt_trigger *trigger);
