#include "guest-agent/programs/gatherer.h"

#include <stdlib.h>

#include "formats/base/clock.h"

enum {
	/* A record that is further ahead of now was not written by a clock. */
	MOST_AHEAD_MS = 1000,
};

struct xt_waiting_lane {
	uint64_t time; /* on the node's clock */
	struct xt_program *program;
	struct xt_lane_reader *reader;
	struct xt_lane_record record;
};

void xt_gatherer_begin_round(struct xt_gatherer *gatherer)
{
	gatherer->count = 0;
	xt_node_clock_pair(&gatherer->round_time, &gatherer->round_ns);
}

static uint64_t convert_time(const struct xt_gatherer *gatherer, const struct xt_program *program,
			     uint64_t time)
{
	const struct xt_node_clock *clock = program->setup->clock;

	if (program->ring.has_tsc || !clock->is_tsc)
		return time;
	if (time > gatherer->round_ns)
		return gatherer->round_time +
		       xt_ns_to_cycles(xt_min(time - gatherer->round_ns, 10 * XT_NS_PER_S),
				       clock->khz);
	return gatherer->round_time -
	       xt_min(xt_ns_to_cycles(gatherer->round_ns - time, clock->khz), gatherer->round_time);
}

static bool peek(const struct xt_gatherer *gatherer, struct xt_waiting_lane *lane)
{
	uint64_t most_ahead = (uint64_t)lane->program->setup->clock->khz * MOST_AHEAD_MS;

	while (xt_lane_peek(lane->reader, &lane->record)) {
		lane->time = convert_time(gatherer, lane->program, lane->record.head.time);
		/* We may have been paused since the round began. */
		if (lane->time <= gatherer->round_time + most_ahead ||
		    lane->time <= xt_node_time() + most_ahead)
			return true;
		lane->reader->lost++;
		xt_lane_pass(lane->reader);
	}
	return false;
}

static void swap(struct xt_waiting_lane *first, struct xt_waiting_lane *second)
{
	struct xt_waiting_lane kept = *first;

	*first = *second;
	*second = kept;
}

static void sink_first(struct xt_gatherer *gatherer)
{
	struct xt_waiting_lane *heap = gatherer->heap;

	for (size_t at = 0, child; (child = 2 * at + 1) < gatherer->count; at = child) {
		child += child + 1 < gatherer->count && heap[child + 1].time < heap[child].time;
		if (heap[at].time <= heap[child].time)
			return;
		swap(&heap[at], &heap[child]);
	}
}

void xt_gatherer_add_program(struct xt_gatherer *gatherer, struct xt_program *program)
{
	for (uint32_t i = 0; program->lanes && i < program->ring.lane_count; i++) {
		struct xt_waiting_lane lane = { .program = program, .reader = &program->lanes[i] };

		xt_lane_begin_round(lane.reader);
		if (!peek(gatherer, &lane))
			continue;
		if (gatherer->count == gatherer->capacity) {
			if (!xt_array_grow(&gatherer->heap, gatherer->capacity, sizeof(lane)))
				return;
			gatherer->capacity++;
		}

		struct xt_waiting_lane *heap = gatherer->heap;
		size_t at = gatherer->count++;
		for (heap[at] = lane; at && heap[at].time < heap[(at - 1) / 2].time;
		     at = (at - 1) / 2)
			swap(&heap[at], &heap[(at - 1) / 2]);
	}
}

static void deliver(struct xt_gatherer *gatherer, const struct xt_waiting_lane *lane)
{
	const struct xt_packet_event event = {
		lane->record.head.class,
		xt_max(lane->time, lane->program->called_time),
		{ gatherer->payload,
		  xt_program_copy_record(lane->program, &lane->record, gatherer->payload) },
	};

	if (!event.payload.len)
		lane->reader->lost++;
	else if (xt_catalog_keeps(gatherer->catalog, lane->reader->lane, &event))
		xt_packer_add(lane->program->setup->packer, lane->reader->lane, &event);
}

bool xt_gatherer_has_passed(const struct xt_gatherer *gatherer, uint64_t time)
{
	return !gatherer->count || gatherer->heap->time > time;
}

void xt_gatherer_advance(struct xt_gatherer *gatherer, uint64_t time)
{
	struct xt_waiting_lane *first = gatherer->heap;

	while (!xt_gatherer_has_passed(gatherer, time)) {
		deliver(gatherer, first);
		xt_lane_pass(first->reader);
		if (!peek(gatherer, first))
			*first = gatherer->heap[--gatherer->count];
		sink_first(gatherer);
	}
}

void xt_gatherer_release(struct xt_gatherer *gatherer)
{
	free(gatherer->heap);
}
