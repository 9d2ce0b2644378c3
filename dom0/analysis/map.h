/* Maps for plugins: from two numbers to a value, with a limit on their size. */
#pragma once

#include "formats/base/arena.h"

/* Fill in the first four, and zero the rest. */
struct xtp_map {
	struct xt_arena *arena;
	bool *oom;
	size_t value_bytes;
	size_t most;

	uint64_t refusals; /* of new keys, once it was full */
	size_t count;
	size_t capacity;	      /* of the slots: a power of two */
	struct xt_map_entry **slots;  /* open addressing */
	struct xt_map_entry **sorted; /* NULL once it is out of date */
	struct xtp_map *next;	      /* for its owner's list */
};

/* These accept NULL. */
void *xt_map_find(struct xtp_map *map, uint64_t first, uint64_t second);
void *xt_map_entry(struct xtp_map *map, size_t place, uint64_t keys[2]);

/* What is not in the arena. */
void xt_map_release(struct xtp_map *map);
