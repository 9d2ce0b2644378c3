/* Maps for plugins: from two numbers to a value, with a limit on their size. */
#pragma once

#include "formats/base/arena.h"
#include "formats/base/hash_map.h"

/* Fill in the first four, and zero the rest. */
struct xtp_map {
	struct xt_arena *arena;
	bool *oom;
	size_t value_bytes;
	size_t most;

	uint64_t refusals; /* of new keys, once it was full */
	size_t count;
	struct xt_hash_map values;
	struct xt_map_entry **entries;
	bool is_sorted;
	struct xtp_map *next; /* for its owner's list */
};

/* These accept NULL. */
void *xt_map_find(struct xtp_map *map, uint64_t first, uint64_t second);
void *xt_map_entry(struct xtp_map *map, size_t index, uint64_t keys[2]);

/* Free the parts that are not in the arena. */
void xt_map_release(struct xtp_map *map);
