#include "guest-agent/sources/programs/cpu_buffer_reader.h"

#include <assert.h>
#include <stdlib.h>

#include "formats/base/buffer.h"

enum {
	NO_BLOCK = XT_RING_BLOCKS,
	MAX_STRAGGLERS = 4096,
	/* An honest writer seldom wins a race twice, but a hostile one could win them all. */
	TRIES = 8,
};

enum finding {
	WHOLE,
	UNFINISHED,
	INVALID,
};

static struct xt_ring_cpu_buffer *head_of(const struct xt_cpu_buffer_reader *reader)
{
	return xt_ring_cpu_buffer(reader->ring, reader->cpu);
}

void xt_cpu_buffer_reader_init(struct xt_cpu_buffer_reader *reader, const struct xt_app_ring *ring,
			       uint32_t cpu)
{
	*reader = (struct xt_cpu_buffer_reader){ ring, cpu, .block = NO_BLOCK };
	xt_ring_store(&head_of(reader)->states[0], XT_BLOCK_LIVE);
}

void xt_cpu_buffer_reader_release(struct xt_cpu_buffer_reader *reader)
{
	free(reader->stragglers);
}

static void add_losses(struct xt_cpu_buffer_reader *reader, uint64_t count)
{
	reader->lost += xt_min(count, UINT64_MAX - reader->lost);
}

void xt_cpu_buffer_begin_round(struct xt_cpu_buffer_reader *reader)
{
	const struct xt_ring_cpu_buffer *head = head_of(reader);
	uint64_t dropped = xt_max(xt_ring_load(&head->dropped), reader->dropped);

	add_losses(reader, dropped - reader->dropped);
	reader->dropped = dropped;
	reader->stragglers_seen = 0;
	reader->blocks_in_round = 0;
	for (int i = 0; i < TRIES; i++) {
		uint64_t cursor = xt_ring_load(&head->cursor);
		uint64_t state = xt_ring_load(&head->states[xt_cursor_block(cursor)]);

		if ((xt_ring_load(&head->cursor) ^ cursor) >= XT_CURSOR_GENERATION)
			continue;
		reader->live_block = xt_cursor_block(cursor);
		reader->live_first = xt_block_first(state);
		reader->end_number = reader->live_first + xt_cursor_slots(cursor);
		return;
	}
}

static void unpin(struct xt_cpu_buffer_reader *reader, uint32_t block)
{
	assert(reader->pins[block].users);
	if (--reader->pins[block].users)
		return;
	xt_ring_clear_slots(xt_ring_slots(reader->ring, reader->cpu, block),
			    reader->pins[block].records);
	xt_ring_store(&head_of(reader)->states[block], XT_BLOCK_FREE);
}

static enum finding look_at(struct xt_cpu_buffer_reader *reader, struct xt_cpu_buffer_slot at,
			    struct xt_cpu_buffer_record *record)
{
	uint32_t *slots = xt_ring_slots(reader->ring, reader->cpu, at.block);
	uint32_t commit = xt_ring_load_slot(&slots[at.slot]);
	uint64_t space = (uint64_t)xt_ring_max_units(reader->ring) * XT_RING_UNIT_BYTES;
	uint64_t end = ((uint64_t)commit - 1) * XT_RING_UNIT_BYTES + sizeof(record->head);

	reader->peeked_bytes = 0;
	if (!commit)
		return reader->is_abandoned ? INVALID : UNFINISHED;
	if (end > space)
		return INVALID;

	const volatile struct xt_ring_entry *entry = xt_ring_entry(reader->ring, slots, commit - 1);
	record->head =
		(struct xt_ring_entry){ le64toh(entry->time), le32toh(entry->thread),
					le16toh(entry->class), le16toh(entry->payload_bytes) };
	record->payload = (const uint8_t *)(entry + 1);

	/*
	 * Bound a block's total, or slots that all named one long record would be gigabytes of
	 * work.
	 */
	uint32_t bytes = sizeof(record->head) + record->head.payload_bytes;
	if (end + record->head.payload_bytes > space ||
	    reader->pins[at.block].bytes + bytes > space)
		return INVALID;
	reader->peeked_bytes = bytes;
	return WHOLE;
}

static bool is_live(const struct xt_cpu_buffer_reader *reader, uint32_t block, uint64_t first)
{
	return block == reader->live_block && first == reader->live_first;
}

/* Any other block that looks live is one that a writer is preparing, and may never install. */
static uint32_t find_next_block(const struct xt_cpu_buffer_reader *reader, uint64_t *found_state)
{
	uint64_t least = xt_ring_distance(reader->next_number, reader->end_number);
	uint32_t found = NO_BLOCK;

	for (uint32_t block = 0; block < NO_BLOCK; block++) {
		uint64_t state = xt_ring_load(&head_of(reader)->states[block]);
		uint64_t distance = xt_ring_distance(reader->next_number, xt_block_first(state));
		bool is_installed = xt_block_phase(state) == XT_BLOCK_SEALED ||
				    (xt_block_phase(state) == XT_BLOCK_LIVE &&
				     is_live(reader, block, xt_block_first(state)));

		if (!is_installed || distance >= least || reader->pins[block].users)
			continue;
		found = block;
		least = distance;
		*found_state = state;
	}
	return found;
}

/* What has been overwritten is lost. */
static void skip_to(struct xt_cpu_buffer_reader *reader, uint64_t number)
{
	add_losses(reader, xt_ring_distance(reader->next_number, number));
	reader->next_number = number;
}

static bool open_block(struct xt_cpu_buffer_reader *reader)
{
	for (int i = 0; i < TRIES && reader->blocks_in_round < XT_RING_BLOCKS; i++) {
		uint64_t state = 0;
		uint32_t block = find_next_block(reader, &state);

		if (block == NO_BLOCK) {
			skip_to(reader, reader->end_number);
			return false;
		}
		if (!xt_ring_swap(&head_of(reader)->states[block], state, state | XT_BLOCK_PINNED))
			continue;
		skip_to(reader, xt_block_first(state));
		reader->block = block;
		reader->block_first = xt_block_first(state);
		reader->pins[block].users = 1;
		reader->pins[block].records = 0;
		reader->pins[block].bytes = 0;
		reader->blocks_in_round++;
		return true;
	}
	return false;
}

/* Whether the pinned block has another record. It is unpinned if it never will. */
static bool has_more_in_block(struct xt_cpu_buffer_reader *reader)
{
	uint32_t block = reader->block;
	uint64_t slot = reader->next_number - reader->block_first;

	if (slot < reader->pins[block].records)
		return true;

	bool may_grow = is_live(reader, block, reader->block_first);
	uint64_t records =
		may_grow ? reader->end_number - reader->block_first
			 : xt_block_records(xt_ring_load(&head_of(reader)->states[block]));
	reader->pins[block].records = xt_min(records, xt_ring_max_slots(reader->ring));
	if (slot < reader->pins[block].records)
		return true;
	if (!may_grow) {
		reader->block = NO_BLOCK;
		unpin(reader, block);
	}
	return false;
}

static bool find_next_place(struct xt_cpu_buffer_reader *reader, struct xt_cpu_buffer_slot *at)
{
	while (reader->block == NO_BLOCK || !has_more_in_block(reader)) {
		if (reader->block != NO_BLOCK ||
		    !xt_ring_distance(reader->next_number, reader->end_number) ||
		    !open_block(reader))
			return false;
	}
	*at = (struct xt_cpu_buffer_slot){ reader->block,
					   reader->next_number - reader->block_first };
	return true;
}

static bool add_straggler(struct xt_cpu_buffer_reader *reader, struct xt_cpu_buffer_slot at)
{
	if (reader->straggler_count == MAX_STRAGGLERS ||
	    !XT_APPEND(reader->stragglers, reader->straggler_count, at))
		return false;
	reader->stragglers_seen++;
	reader->pins[at.block].users++;
	reader->next_number++;
	return true;
}

bool xt_cpu_buffer_peek(struct xt_cpu_buffer_reader *reader, struct xt_cpu_buffer_record *record)
{
	for (;;) {
		bool is_straggler = reader->stragglers_seen < reader->straggler_count;
		struct xt_cpu_buffer_slot at;

		if (is_straggler)
			at = reader->stragglers[reader->stragglers_seen];
		else if (!find_next_place(reader, &at))
			return false;

		enum finding finding = look_at(reader, at, record);
		if (finding == WHOLE)
			return true;
		if (finding == INVALID) {
			add_losses(reader, 1);
			xt_cpu_buffer_skip(reader);
		} else if (is_straggler) {
			reader->stragglers_seen++;
		} else if (!add_straggler(reader, at)) {
			return false;
		}
	}
}

void xt_cpu_buffer_skip(struct xt_cpu_buffer_reader *reader)
{
	if (reader->stragglers_seen == reader->straggler_count) {
		reader->pins[reader->block].bytes += reader->peeked_bytes;
		reader->next_number++;
		return;
	}

	struct xt_cpu_buffer_slot *straggler = &reader->stragglers[reader->stragglers_seen];
	reader->pins[straggler->block].bytes += reader->peeked_bytes;
	unpin(reader, straggler->block);
	memmove(straggler, straggler + 1,
		(--reader->straggler_count - reader->stragglers_seen) * sizeof(*straggler));
}
