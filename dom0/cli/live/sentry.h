/*
 * The sentry: what the lookout decides. lookout.c is how it waits and listens.
 *
 * It has no thread, clock or hypervisor of its own, and is told the time.
 */
#pragma once

#include "dom0/cli/live/scene.h"

struct xt_sentry_options {
	const struct xt_lookout_options *given; /* all but its Xen; the rate must be known */
	uint32_t cpu_count;			/* 0 with no hypervisor */
	struct xt_platform platform;
	struct xt_notes notes;
	void (*print)(void *context, struct xt_span lines);
	bool (*is_down)(void *context, struct xt_vcpu_id who); /* for good, and not just paused */
	void *context;
};

struct xt_sentry;

struct xt_sentry *xt_sentry_create(const struct xt_sentry_options *options); /* or NULL */
void xt_sentry_destroy(struct xt_sentry *sentry);			     /* accepts NULL */

struct xt_scene *xt_sentry_borrow_scene(struct xt_sentry *sentry);

/* These are as in lookout.h. Runs are numbered from 0. One whose events are refused gets a note. */
void xt_sentry_add_run(struct xt_sentry *sentry, const struct xt_lookout_node *node);
void xt_sentry_add_classes(struct xt_sentry *sentry, int run, struct xt_span events_xml);
void xt_sentry_add_anchor(struct xt_sentry *sentry, int run, const struct xt_anchor *anchor);
void xt_sentry_add_packet(struct xt_sentry *sentry, int run, struct xt_span packet);
void xt_sentry_promise(struct xt_sentry *sentry, int run, uint64_t node_time);
void xt_sentry_end_run(struct xt_sentry *sentry, int run);

/* An xt_window_handler. */
void xt_sentry_add_window(void *context, uint32_t cpu, const uint32_t *records, size_t len);

/*
 * Print and match what can be, at @now_tsc. Xen's records are complete up to @xen_tsc, which is 0
 * while that is not known, and XT_STREAM_ENDED if no more will come. Returns 0 or -ENOMEM.
 */
int xt_sentry_advance(struct xt_sentry *sentry, uint64_t now_tsc, uint64_t xen_tsc);

/* Print and match the rest, and say what was late or not seen. Returns 0 or -ENOMEM. */
int xt_sentry_finish(struct xt_sentry *sentry);

bool xt_sentry_take_trigger(struct xt_sentry *sentry, struct xt_trigger *trigger);
