#include "guest-agent/sources/programs/app_merge.h"

#include <stdlib.h>

#include "formats/base/clock.h"

enum {
	/* A record that is further ahead of now was not written by a clock. */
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

static bool peek(const struct xt_app_merge *merge, struct xt_waiting_cpu_buffer *cpu_buffer)
{
	uint64_t most_ahead = (uint64_t)cpu_buffer->program->env->clock->khz * MAX_AHEAD_MS;

	while (xt_cpu_buffer_peek(cpu_buffer->reader, &cpu_buffer->record)) {
		cpu_buffer->time =
			convert_time(merge, cpu_buffer->program, cpu_buffer->record.head.time);
		/* We may have been paused since the round began. */
		if (cpu_buffer->time <= merge->round_time + most_ahead ||
		    cpu_buffer->time <= xt_node_time() + most_ahead)
			return true;
		cpu_buffer->reader->lost++;
		xt_cpu_buffer_pass(cpu_buffer->reader);
	}
	return false;
}

static void swap(struct xt_waiting_cpu_buffer *first, struct xt_waiting_cpu_buffer *second)
{
	struct xt_waiting_cpu_buffer kept = *first;

	*first = *second;
	*second = kept;
}

static void sink_first(struct xt_app_merge *merge)
{
	struct xt_waiting_cpu_buffer *heap = merge->heap;

	for (size_t at = 0, child; (child = 2 * at + 1) < merge->count; at = child) {
		child += child + 1 < merge->count && heap[child + 1].time < heap[child].time;
		if (heap[at].time <= heap[child].time)
			return;
		swap(&heap[at], &heap[child]);
	}
}

void xt_app_merge_add_program(struct xt_app_merge *merge, struct xt_program *program)
{
	for (uint32_t i = 0; i < program->cpu_buffer_count; i++) {
		struct xt_waiting_cpu_buffer cpu_buffer = { .program = program,
							    .reader = &program->cpu_buffers[i] };

		xt_cpu_buffer_begin_round(cpu_buffer.reader);
		if (!peek(merge, &cpu_buffer))
			continue;
		if (merge->count == merge->capacity) {
			if (!xt_array_grow(&merge->heap, merge->capacity, sizeof(cpu_buffer)))
				return;
			merge->capacity++;
		}

		struct xt_waiting_cpu_buffer *heap = merge->heap;
		size_t at = merge->count++;
		for (heap[at] = cpu_buffer; at && heap[at].time < heap[(at - 1) / 2].time;
		     at = (at - 1) / 2)
			swap(&heap[at], &heap[(at - 1) / 2]);
	}
}

static void deliver(struct xt_app_merge *merge, const struct xt_waiting_cpu_buffer *cpu_buffer)
{
	const struct xt_packet_event event = {
		cpu_buffer->record.head.class,
		xt_max(cpu_buffer->time, cpu_buffer->program->called_time),
		{ merge->payload, xt_program_copy_record(cpu_buffer->program, &cpu_buffer->record,
							 merge->payload) },
	};

	if (!event.payload.len)
		cpu_buffer->reader->lost++;
	else if (xt_app_classes_keeps(merge->app_classes, cpu_buffer->reader->cpu_buffer, &event))
		xt_packet_writer_add(cpu_buffer->program->env->writer,
				     cpu_buffer->reader->cpu_buffer, &event);
}

void xt_app_merge_advance(struct xt_app_merge *merge, uint64_t time)
{
	struct xt_waiting_cpu_buffer *first = merge->heap;

	while (merge->count && first->time <= time) {
		deliver(merge, first);
		xt_cpu_buffer_pass(first->reader);
		if (!peek(merge, first))
			*first = merge->heap[--merge->count];
		sink_first(merge);
	}
}

void xt_app_merge_release(struct xt_app_merge *merge)
{
	free(merge->heap);
}
