/*
 * A hash map from a few 64-bit words to a number or a pointer. A zeroed map is empty and ready.
 *
 * Guests and trace files choose many of the keys, so each map has a random seed, and nobody can
 * pick keys that collide. A map cannot be iterated, so no output can depend on that seed. A user
 * who needs the entries in order keeps an array beside it.
 *
 * It uses linear probing, and is at most half full. Lookups are inline, where the key's length is
 * a constant.
 */
#pragma once

#include "formats/base/hash.h"

/* All the keys of one map have the same length. */
struct xt_hash_key {
	const uint64_t *words;
	size_t count;
};

#define XT_HASH_KEY(...)                                          \
	((struct xt_hash_key){ (const uint64_t[]){ __VA_ARGS__ }, \
			       XT_COUNT(((const uint64_t[]){ __VA_ARGS__ })) })

union xt_hash_value {
	uint64_t number;
	void *pointer;
};

struct xt_hash_map {
	size_t count;
	size_t mask; /* the number of slots, less 1 */
	size_t key_words;
	uint64_t seed;
	uint8_t *tags; /* 0 for a free slot. A search that fails seldom reads more than these. */
	union xt_hash_value *slots; /* each is a value, and then the words of its key */
};

static inline uint64_t xt_hash_map_hash(const struct xt_hash_map *map, struct xt_hash_key key)
{
	uint64_t hash = map->seed;

#pragma GCC unroll 4
	for (size_t i = 0; i < key.count; i++)
		hash = xt_hash_word(hash, key.words[i]);
	return hash;
}

static inline uint8_t xt_hash_map_tag(uint64_t hash)
{
	return hash >> 56 | 1;
}

/* The value of @key, or NULL. The pointer is valid until the map changes. */
static inline __attribute__((always_inline)) union xt_hash_value *
xt_hash_map_find(const struct xt_hash_map *map, struct xt_hash_key key)
{
	uint64_t hash = xt_hash_map_hash(map, key);

	if (!map->tags)
		return NULL;
	for (size_t at = hash & map->mask; map->tags[at]; at = (at + 1) & map->mask) {
		union xt_hash_value *slot = &map->slots[at * (1 + key.count)];
		bool is_match = map->tags[at] == xt_hash_map_tag(hash);

#pragma GCC unroll 4
		for (size_t i = 0; i < key.count; i++)
			is_match = is_match && slot[1 + i].number == key.words[i];
		if (is_match)
			return slot;
	}
	return NULL;
}

/* Begin to fetch the slots that a search for @key will read. The map must not be empty. */
static inline void xt_hash_map_prefetch(const struct xt_hash_map *map, struct xt_hash_key key)
{
	size_t at = xt_hash_map_hash(map, key) & map->mask;

	__builtin_prefetch(&map->slots[at * (1 + key.count)]);
	__builtin_prefetch(&map->slots[((at + 2) & map->mask) * (1 + key.count)]);
}

/* @key must be new. Returns false if there is no memory, and the map is then as it was. */
bool xt_hash_map_add(struct xt_hash_map *map, struct xt_hash_key key, union xt_hash_value value);

/* @key must be in the map. */
void xt_hash_map_remove(struct xt_hash_map *map, struct xt_hash_key key);

/* The map is then empty and ready again. */
void xt_hash_map_release(struct xt_hash_map *map);
