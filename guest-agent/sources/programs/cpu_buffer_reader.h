/*
 * Reading one CPU buffer of a program's ring (see guest-agent/lib/ring.h)
 *
 * The program can change any byte at any time. So each word is read once and checked, each round
 * does a bounded amount of work, and the caller copies a payload before it looks at it.
 */
#pragma once

#include "guest-agent/lib/ring.h"

struct xt_cpu_buffer_slot {
	uint16_t block;
	uint16_t slot;
};

struct xt_cpu_buffer_reader {
	const struct xt_app_ring *ring;
	uint32_t cpu;
	/* Set it once no writer is left, and unfinished records count as lost. */
	bool is_abandoned;
	uint64_t lost; /* the caller may take it */

	/* A round goes up to the cursor as it was when the round began. */
	uint64_t next_number;
	uint64_t end_number;
	uint32_t live_block;
	uint64_t live_first;
	uint32_t blocks_in_round;
	uint64_t dropped;

	/* We have pinned the block that we are reading, and those that have stragglers. */
	uint32_t block;
	uint64_t block_first;
	struct {
		uint16_t records;
		uint16_t users;
		uint32_t bytes; /* of the records that have been passed */
	} pins[XT_RING_BLOCKS];
	uint32_t peeked_bytes;

	/* Records that were unfinished when we came to them, in their order. */
	struct xt_cpu_buffer_slot *stragglers;
	size_t straggler_count;
	size_t stragglers_seen;
};

struct xt_cpu_buffer_record {
	struct xt_ring_entry head; /* in this machine's order */
	const uint8_t *payload;	   /* in the ring */
};

/* It also prepares the CPU buffer, whose memory is zero, for writers. */
void xt_cpu_buffer_reader_init(struct xt_cpu_buffer_reader *reader, const struct xt_app_ring *ring,
			       uint32_t cpu);
void xt_cpu_buffer_reader_release(struct xt_cpu_buffer_reader *reader);

void xt_cpu_buffer_begin_round(struct xt_cpu_buffer_reader *reader);

/* The round's next record, if it has one. It stays the next until it is passed. */
bool xt_cpu_buffer_peek(struct xt_cpu_buffer_reader *reader, struct xt_cpu_buffer_record *record);
void xt_cpu_buffer_skip(struct xt_cpu_buffer_reader *reader);
