/*
 * The most frequent of more keys than can be kept
 *
 * A map that keeps the first keys would miss an address that grows hot late in a long trace. Here
 * each key has a set of places. A stranger to a full set wears down its weakest entry, and takes
 * the place once that is worn out. A count is of the times since then, and so is never too high.
 */
#pragma once

#include <inttypes.h>

#include "dom0/analysis/reports/reports.h"

enum {
	XT_HOT_SET_BITS = 10,
	XT_HOT_WAYS = 8,
	XT_HOT_PLACES = XT_HOT_WAYS << XT_HOT_SET_BITS,
};

struct xt_hot_entry {
	uint64_t first;
	uint64_t second;
	uint64_t count; /* 0 if the place is free */
	uint64_t wear;
	/* These are the caller's, and zeroed for a new key. */
	const char *name;
	uint64_t ticks;
	bool has_ticks;
};

struct xt_topk {
	uint64_t left_out;
	struct xt_hot_entry places[XT_HOT_PLACES];
};

/* Count a key. The entry may go to another key at any later call. NULL if it gets none. */
static inline struct xt_hot_entry *xt_topk_count(struct xt_topk *hottest, uint64_t first,
						 uint64_t second)
{
	uint64_t hash = (first * 0x9e3779b97f4a7c15 ^ second) * 0xc2b2ae3d27d4eb4f;
	struct xt_hot_entry *set = &hottest->places[(hash >> (64 - XT_HOT_SET_BITS)) * XT_HOT_WAYS];
	struct xt_hot_entry *weakest = set;

	for (struct xt_hot_entry *entry = set; entry < set + XT_HOT_WAYS; entry++) {
		if (entry->first == first && entry->second == second) {
			entry->count++;
			return entry;
		}
		if (entry->count - entry->wear < weakest->count - weakest->wear)
			weakest = entry;
	}
	if (++weakest->wear < weakest->count) {
		hottest->left_out++;
		return NULL;
	}
	hottest->left_out += weakest->count;
	*weakest = (struct xt_hot_entry){ first, second, 1 };
	return weakest;
}

static inline void xt_note_left_out(struct xtp_run *run, const struct xt_topk *hottest,
				    const char *table)
{
	if (hottest->left_out)
		run->api->note(run, "rare-addresses",
			       "the table \"%s\" keeps the most frequent, and leaves out %" PRIu64
			       " events; narrow the report with --filter, --from or --to",
			       table, hottest->left_out);
}
