#include "guest-agent/sources/programs/app_merge.h"

#include <stdlib.h>

#include "formats/base/clock.h"

enum {
	/* A record that is further in the future has a corrupt time. */
	MAX_AHEAD_MS = 1000,
};

void xt_app_merge_begin_round(struct xt_app_merge *merge)
{
	merge->count = 0;
	xt_node_clock_pair(&merge->round_time, &merge->round_ns);
}

static uint64_t convert_time(const struct xt_app_merge *merge, const struct xt_program *program,
			     uint64_t time)
{
	const struct xt_node_clock *clock = program->env->clock;

	if (program->ring.has_tsc || !clock->is_tsc)
		return time;
	if (time > merge->round_ns)
		return merge->round_time +
		       xt_ns_to_cycles(xt_min(time - merge->round_ns, 10 * XT_NS_PER_S),
				       clock->khz);
	return merge->round_time -
	       xt_min(xt_ns_to_cycles(merge->round_ns - time, clock->khz), merge->round_time);
}

static bool peek(const struct xt_app_merge *merge, struct xt_merge_entry *entry)
{
	uint64_t max_ahead = (uint64_t)entry->program->env->clock->khz * MAX_AHEAD_MS;

	while (xt_cpu_buffer_peek(entry->reader, &entry->record)) {
		entry->time = convert_time(merge, entry->program, entry->record.head.time);
		/* We may have been paused since the round began. */
		if (entry->time <= merge->round_time + max_ahead ||
		    entry->time <= xt_node_time() + max_ahead)
			return true;
		entry->reader->lost++;
		xt_cpu_buffer_skip(entry->reader);
	}
	return false;
}

static void swap(struct xt_merge_entry *first, struct xt_merge_entry *second)
{
	struct xt_merge_entry kept = *first;

	*first = *second;
	*second = kept;
}

static void sift_down(struct xt_app_merge *merge)
{
	struct xt_merge_entry *heap = merge->heap;

	for (size_t at = 0, child; (child = 2 * at + 1) < merge->count; at = child) {
		child += child + 1 < merge->count && heap[child + 1].time < heap[child].time;
		if (heap[at].time <= heap[child].time)
			return;
		swap(&heap[at], &heap[child]);
	}
}

void xt_app_merge_add_program(struct xt_app_merge *merge, struct xt_program *program)
{
	for (uint32_t i = 0; i < program->cpu_count; i++) {
		struct xt_merge_entry entry = { .program = program,
						.reader = &program->readers[i] };

		xt_cpu_buffer_begin_round(entry.reader);
		if (!peek(merge, &entry))
			continue;
		if (merge->count == merge->capacity &&
		    !XT_APPEND(merge->heap, merge->capacity, entry))
			return;

		struct xt_merge_entry *heap = merge->heap;
		size_t at = merge->count++;
		for (heap[at] = entry; at && heap[at].time < heap[(at - 1) / 2].time;
		     at = (at - 1) / 2)
			swap(&heap[at], &heap[(at - 1) / 2]);
	}
}

static void deliver(struct xt_app_merge *merge, const struct xt_merge_entry *entry)
{
	const struct xt_packet_event event = {
		entry->record.head.class,
		xt_max(entry->time, entry->program->connect_time),
		{ merge->payload,
		  xt_program_copy_record(entry->program, &entry->record, merge->payload) },
	};

	if (!event.payload.len)
		entry->reader->lost++;
	else if (xt_app_classes_keeps(merge->classes, entry->reader->cpu, &event))
		xt_packet_writer_add(entry->program->env->writer, entry->reader->cpu, &event);
}

void xt_app_merge_advance(struct xt_app_merge *merge, uint64_t time)
{
	struct xt_merge_entry *first = merge->heap;

	while (merge->count && first->time <= time) {
		deliver(merge, first);
		xt_cpu_buffer_skip(first->reader);
		if (!peek(merge, first))
			*first = merge->heap[--merge->count];
		sift_down(merge);
	}
}

void xt_app_merge_release(struct xt_app_merge *merge)
{
	free(merge->heap);
}
