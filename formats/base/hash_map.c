#include "formats/base/hash_map.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "formats/base/random.h"

enum {
	MIN_SLOTS = 64,
};

static union xt_hash_value *slot_at(const struct xt_hash_map *map, size_t at)
{
	return &map->slots[at * (1 + map->key_words)];
}

static struct xt_hash_key key_at(const struct xt_hash_map *map, size_t at)
{
	return (struct xt_hash_key){ &slot_at(map, at)[1].number, map->key_words };
}

static void insert(struct xt_hash_map *map, struct xt_hash_key key, union xt_hash_value value)
{
	uint64_t hash = xt_hash_map_hash(map, key);
	size_t at = hash & map->mask;

	while (map->tags[at])
		at = (at + 1) & map->mask;
	map->tags[at] = xt_hash_map_tag(hash);
	*slot_at(map, at) = value;
	memcpy(slot_at(map, at) + 1, key.words, key.count * sizeof(*key.words));
	map->count++;
}

static bool grow(struct xt_hash_map *map, size_t key_words)
{
	size_t slots = xt_max(2 * (map->mask + 1), MIN_SLOTS);
	struct xt_hash_map larger = {
		.mask = slots - 1,
		.key_words = key_words,
		.tags = calloc(slots, sizeof(*map->tags)),
		.slots = calloc(slots, (1 + key_words) * sizeof(*map->slots)),
	};

	if (!larger.tags || !larger.slots) {
		xt_hash_map_release(&larger);
		return false;
	}
	xt_draw_random(&larger.seed, sizeof(larger.seed));
	for (size_t at = 0; map->tags && at <= map->mask; at++) {
		if (map->tags[at])
			insert(&larger, key_at(map, at), *slot_at(map, at));
	}

	struct xt_hash_map old = *map;
	*map = larger;
	xt_hash_map_release(&old);
	return true;
}

bool xt_hash_map_add(struct xt_hash_map *map, struct xt_hash_key key, union xt_hash_value value)
{
	assert(!map->tags || key.count == map->key_words);
	if ((!map->tags || 2 * map->count > map->mask) && !grow(map, key.count))
		return false;
	insert(map, key, value);
	return true;
}

void xt_hash_map_remove(struct xt_hash_map *map, struct xt_hash_key key)
{
	const union xt_hash_value *slot = xt_hash_map_find(map, key);

	assert(slot && key.count == map->key_words);

	/* Move a later entry into the hole if a search for it would otherwise stop there. */
	size_t hole = (slot - map->slots) / (1 + key.count);
	for (size_t at = (hole + 1) & map->mask; map->tags[at]; at = (at + 1) & map->mask) {
		size_t home = xt_hash_map_hash(map, key_at(map, at));

		if (((at - home) & map->mask) < ((at - hole) & map->mask))
			continue;
		map->tags[hole] = map->tags[at];
		memcpy(slot_at(map, hole), slot_at(map, at), (1 + key.count) * sizeof(*slot));
		hole = at;
	}
	map->tags[hole] = 0;
	map->count--;
}

void xt_hash_map_release(struct xt_hash_map *map)
{
	free(map->tags);
	free(map->slots);
	*map = (struct xt_hash_map){ 0 };
}
