/*
 * The ring: memory that one process shares with one session
 *
 *   ring:    | head 0 | head 1 | ... | blocks of CPU buffer 0 | blocks of CPU buffer 1 | ...
 *   block:   | slot | slot | ... | record | record | ...
 *
 * There is a CPU buffer for each CPU, but any thread may write in any CPU buffer, and may be
 * interrupted, or die, at any instruction. So no writer ever waits for another, and neither does
 * the reader.
 *
 * A writer reserves a slot and room with one compare-and-swap of the CPU buffer's cursor. It
 * commits by storing in its slot where its record lies. A slot that is zero is a record still being
 * written: the reader steps over it and looks again later. Had each record instead begun with its
 * length, a writer that died before storing that would hide all the records after it.
 *
 * Blocks are a pool, not a circle, so that one with an unfinished record is merely left aside.
 *
 *           writer           writer        any writer
 *     FREE ───────► CLAIMED ───────► LIVE ───────────► SEALED ──► FREE, by the reader
 *                      ▲                                  │
 *                      └──── a writer, to overwrite ──────┘
 *
 * A writer that finds no room closes the cursor. Whoever sees it closed seals the block, and tries
 * to install another. While the reader has a block pinned, nobody overwrites it.
 *
 * A CPU buffer's records are numbered, since each block's state says which is its first. What the
 * reader never gets, it knows by the numbers that it skips; events that found no room are in
 * @dropped.
 *
 * Every word is little-endian. The agent trusts none of them.
 */
#pragma once

#include <endian.h>

#include "formats/base/common.h"

_Static_assert(__GCC_ATOMIC_LLONG_LOCK_FREE == 2, "tracepoints need a compare-and-swap of 64 bits");

enum {
	XT_RING_BLOCKS = 32,
	XT_RING_MIN_BLOCK_BYTES = 4096,
	XT_RING_MAX_BLOCK_BYTES = 1024 * 1024,
	XT_RING_BYTES_PER_SLOT = 32,
	XT_RING_UNIT_BYTES = 8,	      /* to which records are aligned */
	XT_RING_SPOILED = UINT16_MAX, /* as a class */
};

struct xt_ring_cpu_buffer {
	_Alignas(128) uint64_t cursor;
	uint64_t dropped;
	_Alignas(128) uint64_t states[XT_RING_BLOCKS];
};

/* The payload follows it. Its slot holds 1 more than its place, in units. */
struct xt_ring_entry {
	uint64_t time;
	uint32_t thread;
	uint16_t class;
	uint16_t payload_bytes;
};

/* Each side has its own copy. */
struct xt_app_ring {
	uint8_t *memory;
	uint32_t cpu_count;
	uint32_t block_bytes;
	bool overwrites;
	bool has_tsc; /* else times are CLOCK_MONOTONIC */
};

/* A cursor:   | generation:24 | is closed:1 | block:5 | slots used:16 | units used:18 | */
#define XT_CURSOR_SLOT ((uint64_t)1 << 18)
#define XT_CURSOR_BLOCK ((uint64_t)1 << 34)
#define XT_CURSOR_CLOSED ((uint64_t)1 << 39)
#define XT_CURSOR_GENERATION ((uint64_t)1 << 40)

static inline uint32_t xt_cursor_units(uint64_t cursor)
{
	return cursor % XT_CURSOR_SLOT;
}

static inline uint32_t xt_cursor_slots(uint64_t cursor)
{
	return cursor % XT_CURSOR_BLOCK / XT_CURSOR_SLOT;
}

static inline uint32_t xt_cursor_block(uint64_t cursor)
{
	return cursor % XT_CURSOR_CLOSED / XT_CURSOR_BLOCK;
}

/* A block's state:   | first record's number:45 | records, once sealed:16 | pin:1 | phase:2 | */
enum xt_block_phase {
	XT_BLOCK_FREE, /* its slots are zero */
	XT_BLOCK_CLAIMED,
	XT_BLOCK_LIVE,
	XT_BLOCK_SEALED,
};

#define XT_BLOCK_PINNED ((uint64_t)1 << 2)
#define XT_BLOCK_RECORD ((uint64_t)1 << 3)
#define XT_BLOCK_FIRST ((uint64_t)1 << 19)

static inline enum xt_block_phase xt_block_phase(uint64_t state)
{
	return state % XT_BLOCK_PINNED;
}

static inline uint32_t xt_block_records(uint64_t state)
{
	return state % XT_BLOCK_FIRST / XT_BLOCK_RECORD;
}

static inline uint64_t xt_block_first(uint64_t state)
{
	return state / XT_BLOCK_FIRST;
}

/* Numbers wrap. */
static inline uint64_t xt_ring_distance(uint64_t from_number, uint64_t to_number)
{
	return xt_block_first((to_number - from_number) * XT_BLOCK_FIRST);
}

static inline uint32_t xt_ring_max_slots(const struct xt_app_ring *ring)
{
	return ring->block_bytes / XT_RING_BYTES_PER_SLOT;
}

static inline uint32_t xt_ring_max_units(const struct xt_app_ring *ring)
{
	return (ring->block_bytes - xt_ring_max_slots(ring) * sizeof(uint32_t)) /
	       XT_RING_UNIT_BYTES;
}

static inline uint64_t xt_ring_bytes(const struct xt_app_ring *ring)
{
	return ring->cpu_count *
	       (sizeof(struct xt_ring_cpu_buffer) + (uint64_t)XT_RING_BLOCKS * ring->block_bytes);
}

static inline struct xt_ring_cpu_buffer *xt_ring_cpu_buffer(const struct xt_app_ring *ring,
							    uint32_t cpu)
{
	return (struct xt_ring_cpu_buffer *)ring->memory + cpu;
}

static inline uint32_t *xt_ring_slots(const struct xt_app_ring *ring, uint32_t cpu, uint32_t block)
{
	uint8_t *blocks = (uint8_t *)xt_ring_cpu_buffer(ring, ring->cpu_count);

	return (uint32_t *)(blocks + ((size_t)cpu * XT_RING_BLOCKS + block) * ring->block_bytes);
}

static inline struct xt_ring_entry *xt_ring_entry(const struct xt_app_ring *ring, uint32_t *slots,
						  uint32_t unit)
{
	return (struct xt_ring_entry *)((uint8_t *)(slots + xt_ring_max_slots(ring)) +
					(size_t)unit * XT_RING_UNIT_BYTES);
}

/*
 * A block changes hands only through its state and the cursor. So each of these releases what its
 * caller did in a block, and acquires what the one who had it before did.
 */
static inline uint64_t xt_ring_load(const uint64_t *word)
{
	return le64toh(__atomic_load_n(word, __ATOMIC_ACQUIRE));
}

static inline void xt_ring_store(uint64_t *word, uint64_t value)
{
	__atomic_store_n(word, htole64(value), __ATOMIC_RELEASE);
}

static inline bool xt_ring_swap(uint64_t *word, uint64_t expected, uint64_t value)
{
	expected = htole64(expected);
	return __atomic_compare_exchange_n(word, &expected, htole64(value), false, __ATOMIC_ACQ_REL,
					   __ATOMIC_ACQUIRE);
}

/* Pairs with the release in xt_ring_commit(): a record is whole before its slot says so. */
static inline uint32_t xt_ring_load_slot(const uint32_t *slot)
{
	return le32toh(__atomic_load_n(slot, __ATOMIC_ACQUIRE));
}

/* Atomically, since a writer that wants the block may be looking at them. */
static inline void xt_ring_clear_slots(uint32_t *slots, uint32_t count)
{
	for (uint32_t i = 0; i < count; i++)
		__atomic_store_n(&slots[i], 0, __ATOMIC_RELAXED);
}
