#include "dom0/analysis/map.h"

#include <stdlib.h>

#include "formats/base/buffer.h"

struct xt_map_entry {
	uint64_t keys[2];
	max_align_t value[];
};

static __attribute__((noinline)) void *add_entry(struct xtp_map *map, uint64_t first,
						 uint64_t second)
{
	if (map->count >= map->most) {
		map->refusals++;
		return NULL;
	}

	struct xt_map_entry *entry =
		xt_arena_allocate(map->arena, 1, sizeof(*entry) + map->value_bytes);
	if (!entry || !xt_array_grow(&map->entries, map->count, sizeof(struct xt_map_entry *)) ||
	    !xt_hash_map_add(&map->values, XT_HASH_KEY(first, second),
			     (union xt_hash_value){ .pointer = entry->value })) {
		*map->oom = true;
		return NULL;
	}
	entry->keys[0] = first;
	entry->keys[1] = second;
	map->entries[map->count++] = entry;
	map->is_sorted = false;
	return entry->value;
}

void *xt_map_find(struct xtp_map *map, uint64_t first, uint64_t second)
{
	if (!map)
		return NULL;

	union xt_hash_value *value = xt_hash_map_find(&map->values, XT_HASH_KEY(first, second));
	return value ? value->pointer : add_entry(map, first, second);
}

static int compare_entries(const void *first, const void *second)
{
	const uint64_t *a = (*(struct xt_map_entry *const *)first)->keys;
	const uint64_t *b = (*(struct xt_map_entry *const *)second)->keys;
	size_t key = a[0] == b[0];

	return (a[key] > b[key]) - (a[key] < b[key]);
}

void *xt_map_entry(struct xtp_map *map, size_t index, uint64_t keys[2])
{
	if (!map || index >= map->count)
		return NULL;
	if (!map->is_sorted)
		XT_SORT(map->entries, map->count, compare_entries);
	map->is_sorted = true;
	if (keys)
		memcpy(keys, map->entries[index]->keys, sizeof(map->entries[index]->keys));
	return map->entries[index]->value;
}

void xt_map_release(struct xtp_map *map)
{
	xt_hash_map_release(&map->values);
	free(map->entries);
}
