#include "guest-agent/lib/ring_writer.h"

enum {
	NO_BLOCK = XT_RING_BLOCKS,
};

void xt_ring_drop(const struct xt_app_ring *ring, uint32_t cpu)
{
	uint64_t *dropped = &xt_ring_cpu_buffer(ring, cpu)->dropped;
	uint64_t count;

	/* An atomic addition would carry the wrong way on a big-endian machine. */
	do
		count = xt_ring_load(dropped);
	while (!xt_ring_swap(dropped, count, count + 1));
}

/* Claim the lowest free block, so that little memory is touched while the reader keeps up. */
static uint32_t claim_free(struct xt_ring_cpu_buffer *head)
{
	uint32_t block = 0;

	while (block < NO_BLOCK &&
	       (xt_ring_load(&head->states[block]) != XT_BLOCK_FREE ||
		!xt_ring_swap(&head->states[block], XT_BLOCK_FREE, XT_BLOCK_CLAIMED)))
		block++;
	return block;
}

static uint32_t find_oldest(const struct xt_ring_cpu_buffer *head, uint64_t next_number,
			    uint32_t passed_over, uint64_t *oldest_state)
{
	uint32_t oldest = NO_BLOCK;
	uint64_t greatest_age = 0;

	for (uint32_t block = 0; block < NO_BLOCK; block++) {
		uint64_t state = xt_ring_load(&head->states[block]);
		uint64_t age = xt_ring_distance(xt_block_first(state), next_number);

		if (xt_block_phase(state) != XT_BLOCK_SEALED || state & XT_BLOCK_PINNED ||
		    passed_over >> block & 1 || age <= greatest_age)
			continue;
		oldest = block;
		greatest_age = age;
		*oldest_state = state;
	}
	return oldest;
}

static bool are_committed(const uint32_t *slots, uint32_t count)
{
	for (uint32_t i = 0; i < count; i++) {
		if (!xt_ring_load_slot(&slots[i]))
			return false;
	}
	return true;
}

static uint32_t claim_oldest(const struct xt_app_ring *ring, uint32_t cpu, uint64_t cursor,
			     uint64_t next_number)
{
	struct xt_ring_cpu_buffer *head = xt_ring_cpu_buffer(ring, cpu);
	/* The next block's number comes from the state of the cursor's own. */
	uint32_t passed_over = 1U << xt_cursor_block(cursor);

	for (;;) {
		uint64_t state = 0;
		uint32_t block = find_oldest(head, next_number, passed_over, &state);

		if (block == NO_BLOCK || xt_ring_load(&head->cursor) != cursor)
			return NO_BLOCK;

		uint32_t *slots = xt_ring_slots(ring, cpu, block);
		uint32_t count = xt_min(xt_block_records(state), xt_ring_max_slots(ring));
		if (are_committed(slots, count) &&
		    xt_ring_swap(&head->states[block], state, XT_BLOCK_CLAIMED)) {
			xt_ring_clear_slots(slots, count);
			return block;
		}
		passed_over |= 1U << block;
	}
}

static void install(struct xt_ring_cpu_buffer *head, uint64_t cursor, uint32_t block,
		    uint64_t first)
{
	uint64_t opened = (cursor / XT_CURSOR_GENERATION + 1) * XT_CURSOR_GENERATION +
			  block * XT_CURSOR_BLOCK;

	/*
	 * Check first: a late store could repeat an old state of the block, which a writer may yet
	 * seal.
	 */
	if (xt_ring_load(&head->cursor) == cursor) {
		xt_ring_store(&head->states[block], first * XT_BLOCK_FIRST | XT_BLOCK_LIVE);
		if (xt_ring_swap(&head->cursor, cursor, opened))
			return;
	}
	xt_ring_store(&head->states[block], XT_BLOCK_FREE);
}

bool xt_ring_switch_block(const struct xt_app_ring *ring, uint32_t cpu, uint64_t cursor)
{
	struct xt_ring_cpu_buffer *head = xt_ring_cpu_buffer(ring, cpu);

	if (!(cursor & XT_CURSOR_CLOSED)) {
		xt_ring_swap(&head->cursor, cursor, cursor | XT_CURSOR_CLOSED);
		return true;
	}

	/* The state is that of the cursor's block only if the cursor has not moved since. */
	uint64_t *shared_state = &head->states[xt_cursor_block(cursor)];
	uint64_t state = xt_ring_load(shared_state);
	if (xt_ring_load(&head->cursor) != cursor)
		return true;
	if (xt_block_phase(state) == XT_BLOCK_LIVE) {
		xt_ring_swap(shared_state, state,
			     state | xt_cursor_slots(cursor) * XT_BLOCK_RECORD | XT_BLOCK_SEALED);
		return true;
	}

	uint64_t next_number = xt_block_first(state) + xt_cursor_slots(cursor);
	uint32_t block = claim_free(head);
	if (block == NO_BLOCK && ring->overwrites)
		block = claim_oldest(ring, cpu, cursor, next_number);
	if (block != NO_BLOCK)
		install(head, cursor, block, next_number);
	return xt_ring_load(&head->cursor) != cursor;
}
