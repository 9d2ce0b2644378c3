/*
 * A stand-in for Xen's side of one ring, written from the protocol
 *
 * Its records are numbered, and a record's number determines its event, length and contents.
 * Record N happens at TSC 10 * (N + 1), so a checker can tell that each one is whole, has the
 * right time, and is either there or counted as lost.
 */
#pragma once

#include "dom0/collect/ring.h"
#include "formats/xentrace/record.h"

enum {
	/* The two events, which are in different classes. */
	EVENT_TIMED = 0x28001,
	EVENT_UNTIMED = 0x82001,
};

struct producer {
	struct xt_ring_memory *shared;
	uint32_t size;
	uint32_t next_number;
	uint32_t pending_lost;
	uint64_t first_lost_tsc;
	uint64_t all_lost;
};

void producer_init(struct producer *producer, size_t memory_bytes);
void producer_release(struct producer *producer);

/* Write the next @count records, or drop those that do not fit. */
void produce(struct producer *producer, uint32_t count);

uint64_t tsc_of(uint32_t number);
bool is_timed(uint32_t number);

/* Follows one CPU's records through a stream, and fails the test at a wrong one. Start it zeroed.
 */
struct checker {
	bool only_untimed; /* the stream was filtered */
	bool may_start_late;
	uint32_t next_number;
	uint64_t tsc;
	uint64_t records;
	uint64_t lost;
	uint64_t gaps;
	uint64_t lost_since_record;
	bool is_after_gap;
};

/* @windows must be whole. @checkers has one for each CPU in them. */
void check_windows(struct checker *checkers, const void *windows, size_t len);
