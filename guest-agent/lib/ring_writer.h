/* Writing in a ring. The usual case is inline, and the switch to another block is not. */
#pragma once

#include <time.h>

#include "guest-agent/lib/ring.h"

#if defined(__x86_64__) || defined(__i386__)
#define XT_CAN_READ_TSC true
#else
#define XT_CAN_READ_TSC false
#endif

enum {
	XT_RING_LINE_BYTES = 64,
	XT_RING_AHEAD_BYTES = 1024,
};

struct xt_reservation {
	struct xt_ring_entry *entry; /* with its time filled in; NULL if the event was dropped */
	uint32_t *slot;
	uint32_t commit;
};

/* @cursor had no room. Returns false if no block is to be had, and true to try again. */
bool xt_ring_switch_block(const struct xt_app_ring *ring, uint32_t cpu, uint64_t cursor);

void xt_ring_drop(const struct xt_app_ring *ring, uint32_t cpu);

/* Where there is no TSC, the vDSO reads the machine's own counter. */
static inline uint64_t xt_ring_time(const struct xt_app_ring *ring)
{
	struct timespec now;

#if defined(__x86_64__) || defined(__i386__)
	if (__builtin_expect(ring->has_tsc, true))
		return __builtin_ia32_rdtsc();
#else
	(void)ring;
#endif
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * XT_NS_PER_S + now.tv_nsec;
}

/* The agent touched these cache lines last, and our next atomic operation would wait for them. */
static inline void xt_ring_prefetch(const void *here, size_t distance)
{
#ifdef __x86_64__
	__asm__("prefetchw (%0, %1)" : : "r"(here), "r"(distance));
#else
	__builtin_prefetch((const char *)here + distance, 1);
#endif
}

static inline __attribute__((always_inline)) struct xt_reservation
xt_ring_reserve(const struct xt_app_ring *ring, uint32_t cpu, uint32_t payload_bytes)
{
	uint32_t units = (sizeof(struct xt_ring_entry) + payload_bytes + XT_RING_UNIT_BYTES - 1) /
			 XT_RING_UNIT_BYTES;
	uint64_t *shared = &xt_ring_cpu_buffer(ring, cpu)->cursor;

	while (units <= xt_ring_max_units(ring)) {
		uint64_t cursor = xt_ring_load(shared);

		if (cursor & XT_CURSOR_CLOSED ||
		    xt_cursor_slots(cursor) >= xt_ring_max_slots(ring) ||
		    xt_cursor_units(cursor) + units > xt_ring_max_units(ring)) {
			if (xt_ring_switch_block(ring, cpu, cursor))
				continue;
			break;
		}

		/* Read between the load and the swap, times are in the order of the records. */
		uint64_t time = xt_ring_time(ring);
		if (!xt_ring_swap(shared, cursor, cursor + XT_CURSOR_SLOT + units))
			continue;

		uint32_t *slots = xt_ring_slots(ring, cpu, xt_cursor_block(cursor));
		struct xt_ring_entry *entry = xt_ring_entry(ring, slots, xt_cursor_units(cursor));
		for (size_t at = 0; at < xt_min(units * XT_RING_UNIT_BYTES, XT_RING_AHEAD_BYTES);
		     at += XT_RING_LINE_BYTES)
			xt_ring_prefetch(entry, XT_RING_AHEAD_BYTES + at);
		xt_ring_prefetch(slots + xt_cursor_slots(cursor), XT_RING_LINE_BYTES);
		entry->time = htole64(time);
		return (struct xt_reservation){ entry, slots + xt_cursor_slots(cursor),
						xt_cursor_units(cursor) + 1 };
	}
	xt_ring_drop(ring, cpu);
	return (struct xt_reservation){ 0 };
}

static inline void xt_ring_commit(uint32_t *slot, uint32_t commit)
{
	__atomic_store_n(slot, htole32(commit), __ATOMIC_RELEASE);
}
