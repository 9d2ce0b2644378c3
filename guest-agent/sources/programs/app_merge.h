/*
 * The merge: from all programs' CPU buffers to the packet writer, in the order of time
 *
 * A record that was unfinished in one round comes in a later one, and the packet writer then moves
 * its time up to that of the event before. That is still a moment within the call that wrote it.
 */
#pragma once

#include "guest-agent/sources/programs/program.h"

/* Fill in the first, and zero the rest. */
struct xt_app_merge {
	const struct xt_app_classes *app_classes;
	struct xt_waiting_cpu_buffer *heap;
	size_t count;
	size_t capacity;
	/* One moment on both clocks, at the beginning of the round. */
	uint64_t round_time;
	uint64_t round_ns;
	uint8_t payload[XT_MAX_EVENT_BYTES];
};

void xt_app_merge_begin_round(struct xt_app_merge *merge);
void xt_app_merge_add_program(struct xt_app_merge *merge, struct xt_program *program);

/* Give the packet writer the round's events up to @time. */
void xt_app_merge_advance(struct xt_app_merge *merge, uint64_t time);

/* Whether the round has none left up to @time. */
bool xt_app_merge_has_passed(const struct xt_app_merge *merge, uint64_t time);

void xt_app_merge_release(struct xt_app_merge *merge);
