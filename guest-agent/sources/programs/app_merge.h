/*
 * The merge: from all programs' CPU buffers to the packet writer, in the order of time
 *
 * A record that was unfinished in one round comes in a later one, and the packet writer then moves
 * its time up to that of the event before. That is still a moment within the call that wrote it.
 */
#pragma once

#include "guest-agent/sources/programs/program.h"

struct xt_merge_entry {
	uint64_t time; /* on the node's clock */
	struct xt_program *program;
	struct xt_cpu_buffer_reader *reader;
	struct xt_cpu_buffer_record record;
};

/* Fill in the first, and zero the rest. */
struct xt_app_merge {
	const struct xt_app_classes *classes;
	struct xt_merge_entry *heap;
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

/* Of the round's next event, or UINT64_MAX. */
static inline uint64_t xt_app_merge_next_time(const struct xt_app_merge *merge)
{
	return merge->count ? merge->heap->time : UINT64_MAX;
}

void xt_app_merge_release(struct xt_app_merge *merge);
