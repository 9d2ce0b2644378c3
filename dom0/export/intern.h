/* Numbers for keys, from 1, in the order in which they are added. Start it zeroed. */
#pragma once

#include "formats/base/hash_map.h"

/* A key is an address and a number together. Either may be 0. */
struct xt_intern {
	struct xt_hash_map map;
};

/* 0 if the key has not been added. */
static inline uint32_t xt_intern_find(const struct xt_intern *table, const void *address,
				      uint64_t detail)
{
	const union xt_hash_value *value =
		xt_hash_map_find(&table->map, XT_HASH_KEY((uintptr_t)address, detail));

	return value ? value->number : 0;
}

/* The key must be new. 0 means no memory. */
static inline uint32_t xt_intern_add(struct xt_intern *table, const void *address, uint64_t detail)
{
	union xt_hash_value next = { table->map.count + 1 };

	return xt_hash_map_add(&table->map, XT_HASH_KEY((uintptr_t)address, detail), next)
		       ? next.number
		       : 0;
}

static inline void xt_intern_release(struct xt_intern *table)
{
	xt_hash_map_release(&table->map);
}
