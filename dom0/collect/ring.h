/*
 * Reading one of Xen's rings
 *
 *   | cons:4 | prod:4 | data: size bytes |
 *
 * Xen advances prod and we advance cons. Both count bytes modulo 2 * size, so that a full ring
 * (they differ by size) is not an empty one (they are equal). A record never crosses the end
 * of the data: Xen pads instead.
 *
 * When a record does not fit, Xen drops it, and reports the count in a LOST record in front
 * of the next one that does. Until then the only sign is that the ring was all but full when
 * we made room, so we remember that, and forget it once Xen has written again.
 *
 * Each shared index is read once and checked before use. A cons that makes the ring more than
 * full can crash a debug hypervisor, so we store only values derived from a checked prod.
 */
#pragma once

#include <stdatomic.h>

#include "formats/base/error.h"

struct xt_ring_memory {
	_Atomic uint32_t cons;
	_Atomic uint32_t prod;
	uint8_t data[];
};

struct xt_ring {
	struct xt_ring_memory *shared; /* NULL for a CPU that has no buffer */
	uint32_t size;
	uint32_t reserve; /* what a patched Xen keeps free for a last LOST record */
	uint32_t cons;
	uint32_t unread; /* of what the last sample found */
	bool may_have_lost;
	uint32_t prod_when_full;
	/* It stayed over half full, and Xen interrupts only when that mark is crossed. */
	bool needs_pass;
	/* Somebody else moved cons, and so took records. The caller clears it. */
	bool was_disturbed;
};

void xt_ring_attach(struct xt_ring *ring, void *memory, size_t memory_bytes);

/* See how far Xen has written. Returns 0, or -EBADMSG if the indices are impossible. */
int xt_ring_sample(struct xt_ring *ring, struct xt_error *err);

/* The sampled bytes, as far as they are contiguous. They stay until they are released. */
struct xt_span xt_ring_borrow(const struct xt_ring *ring);

/* Give the first @len sampled bytes back to Xen. */
void xt_ring_release(struct xt_ring *ring, size_t len);

/* Empty the ring whatever its indices were. Tracing must be off. */
void xt_ring_reset(struct xt_ring *ring);
