#include "dom0/collect/ring.h"

#include "formats/xentrace/record.h"

enum {
	/* The most that Xen needs for one event: a LOST record, padding and the record. */
	LARGEST_WRITE_BYTES = XT_LOST_RECORD_BYTES + 2 * XT_RECORD_MAX_BYTES,
};

static uint32_t distance(const struct xt_ring *ring, uint32_t from, uint32_t to)
{
	return to >= from ? to - from : to + 2 * ring->size - from;
}

static bool is_index(const struct xt_ring *ring, uint32_t index)
{
	return index % 4 == 0 && index < 2 * ring->size;
}

void xt_ring_attach(struct xt_ring *ring, void *memory, size_t memory_bytes)
{
	*ring = (struct xt_ring){ .shared = memory, .size = memory_bytes - sizeof(*ring->shared) };
	ring->cons = atomic_load_explicit(&ring->shared->cons, memory_order_relaxed);
}

int xt_ring_sample(struct xt_ring *ring, struct xt_error *err)
{
	uint32_t cons = atomic_load_explicit(&ring->shared->cons, memory_order_acquire);
	/* Pairs with Xen's write barrier: the records are visible before prod moves. */
	uint32_t prod = atomic_load_explicit(&ring->shared->prod, memory_order_acquire);

	ring->unread = 0;
	ring->needs_pass = false;
	if (!is_index(ring, cons) || !is_index(ring, prod) ||
	    distance(ring, cons, prod) > ring->size)
		return XT_FAIL(
			err, EBADMSG, "bad-ring",
			"its ring has impossible indices (cons %u, prod %u, size %u), which another program must have written; a new capture with -D resets it",
			cons, prod, ring->size);

	ring->was_disturbed |= cons != ring->cons;
	ring->cons = cons;
	ring->unread = distance(ring, cons, prod);
	if (prod != ring->prod_when_full)
		ring->may_have_lost = false;
	return 0;
}

struct xt_span xt_ring_borrow(const struct xt_ring *ring)
{
	uint32_t at = ring->cons % ring->size;

	return (struct xt_span){ ring->shared->data + at, xt_min(ring->unread, ring->size - at) };
}

void xt_ring_release(struct xt_ring *ring, size_t len)
{
	uint32_t old_cons = ring->cons;
	uint32_t new_cons = (old_cons + len) % (2 * (size_t)ring->size);

	/* A full barrier: our reads end before Xen may reuse the space, and prod is read after. */
	if (!atomic_compare_exchange_strong(&ring->shared->cons, &old_cons, new_cons)) {
		ring->was_disturbed = true;
		ring->unread = 0;
		return;
	}
	ring->cons = new_cons;
	ring->unread -= len;

	uint32_t prod = atomic_load(&ring->shared->prod);
	uint32_t used = distance(ring, old_cons, prod);
	ring->needs_pass = distance(ring, new_cons, prod) + LARGEST_WRITE_BYTES >= ring->size / 2;
	/* More than the size means that Xen has written into the new room, and reported. */
	if (used + LARGEST_WRITE_BYTES + ring->reserve > ring->size && used <= ring->size) {
		ring->may_have_lost = true;
		ring->prod_when_full = prod;
	}
}

void xt_ring_reset(struct xt_ring *ring)
{
	atomic_store(&ring->shared->prod, 0);
	atomic_store(&ring->shared->cons, 0);
	*ring = (struct xt_ring){ .shared = ring->shared,
				  .size = ring->size,
				  .reserve = ring->reserve };
}
