/*
 * The most frequent of more keys than can be kept
 *
 * A map that keeps the first keys would miss an address that grows hot late in a long trace. This
 * is a set-associative table instead. A new key that finds its set full adds a miss to the entry
 * with the fewest hits over misses, and evicts it once the two are equal. A count starts when its
 * key gets a slot, so it is never too high.
 */
#pragma once

#include <inttypes.h>

#include "dom0/analysis/reports/reports.h"

enum {
	XT_TOPK_SET_BITS = 10,
	XT_TOPK_WAYS = 8,
	XT_TOPK_SLOTS = XT_TOPK_WAYS << XT_TOPK_SET_BITS,
};

struct xt_topk_entry {
	uint64_t first;
	uint64_t second;
	uint64_t count; /* 0 if the slot is free */
	uint64_t misses;
	/* These are the caller's, and zeroed for a new key. */
	const char *name;
	uint64_t ticks;
	bool has_ticks;
};

struct xt_topk {
	uint64_t left_out;
	struct xt_topk_entry slots[XT_TOPK_SLOTS];
};

/* Count a key. The entry may go to another key at any later call. NULL if it gets none. */
static inline struct xt_topk_entry *xt_topk_count(struct xt_topk *topk, uint64_t first,
						  uint64_t second)
{
	uint64_t hash = (first * 0x9e3779b97f4a7c15 ^ second) * 0xc2b2ae3d27d4eb4f;
	struct xt_topk_entry *set = &topk->slots[(hash >> (64 - XT_TOPK_SET_BITS)) * XT_TOPK_WAYS];
	struct xt_topk_entry *victim = set;

	for (struct xt_topk_entry *entry = set; entry < set + XT_TOPK_WAYS; entry++) {
		if (entry->first == first && entry->second == second) {
			entry->count++;
			return entry;
		}
		if (entry->count - entry->misses < victim->count - victim->misses)
			victim = entry;
	}
	if (++victim->misses < victim->count) {
		topk->left_out++;
		return NULL;
	}
	topk->left_out += victim->count;
	*victim = (struct xt_topk_entry){ first, second, 1 };
	return victim;
}

static inline void xt_topk_note_left_out(struct xtp_run *run, const struct xt_topk *topk,
					 const char *table)
{
	if (topk->left_out)
		run->api->note(run, "rare-addresses",
			       "the table \"%s\" keeps the most frequent, and leaves out %" PRIu64
			       " events; narrow the report with --filter, --from or --to",
			       table, topk->left_out);
}
