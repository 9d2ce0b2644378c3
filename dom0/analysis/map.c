#include "dom0/analysis/map.h"

#include <stdlib.h>

struct xt_map_entry {
	uint64_t keys[2];
	max_align_t value[];
};

static struct xt_map_entry **find_slot(struct xt_map_entry **slots, size_t capacity, uint64_t first,
				       uint64_t second)
{
	uint64_t mixed = (first * 0x9e3779b97f4a7c15 ^ second) * 0xbf58476d1ce4e5b9;

	for (size_t place = mixed >> 32 ^ mixed >> 48;; place++) {
		struct xt_map_entry **slot = &slots[place & (capacity - 1)];

		if (!*slot || ((*slot)->keys[0] == first && (*slot)->keys[1] == second))
			return slot;
	}
}

static bool grow(struct xtp_map *map)
{
	size_t capacity = xt_max(2 * map->capacity, 64);
	struct xt_map_entry **slots = calloc(capacity, sizeof(struct xt_map_entry *));

	if (!slots)
		return false;
	for (size_t i = 0; map->slots && i < map->capacity; i++) {
		struct xt_map_entry *entry = map->slots[i];

		if (entry)
			*find_slot(slots, capacity, entry->keys[0], entry->keys[1]) = entry;
	}
	free(map->slots);
	map->slots = slots;
	map->capacity = capacity;
	return true;
}

static void *add_entry(struct xtp_map *map, uint64_t first, uint64_t second)
{
	if (map->count >= map->most) {
		map->refusals++;
		return NULL;
	}

	struct xt_map_entry *entry =
		xt_arena_allocate(map->arena, 1, sizeof(*entry) + map->value_bytes);
	if (!entry || ((!map->slots || 2 * map->count >= map->capacity) && !grow(map))) {
		*map->oom = true;
		return NULL;
	}
	entry->keys[0] = first;
	entry->keys[1] = second;
	*find_slot(map->slots, map->capacity, first, second) = entry;
	map->count++;
	free(map->sorted);
	map->sorted = NULL;
	return entry->value;
}

void *xt_map_find(struct xtp_map *map, uint64_t first, uint64_t second)
{
	if (!map)
		return NULL;

	struct xt_map_entry *entry =
		map->slots ? *find_slot(map->slots, map->capacity, first, second) : NULL;
	return entry ? entry->value : add_entry(map, first, second);
}

static int compare_entries(const void *first, const void *second)
{
	const uint64_t *a = (*(struct xt_map_entry *const *)first)->keys;
	const uint64_t *b = (*(struct xt_map_entry *const *)second)->keys;
	size_t key = a[0] == b[0];

	return (a[key] > b[key]) - (a[key] < b[key]);
}

static bool sort(struct xtp_map *map)
{
	size_t count = 0;

	map->sorted = calloc(map->count, sizeof(struct xt_map_entry *));
	*map->oom |= !map->sorted;
	if (!map->sorted)
		return false;
	for (size_t i = 0; i < map->capacity; i++) {
		if (map->slots[i])
			map->sorted[count++] = map->slots[i];
	}
	qsort(map->sorted, count, sizeof(struct xt_map_entry *), compare_entries);
	return true;
}

void *xt_map_entry(struct xtp_map *map, size_t place, uint64_t keys[2])
{
	if (!map || place >= map->count || (!map->sorted && !sort(map)))
		return NULL;
	if (keys) {
		keys[0] = map->sorted[place]->keys[0];
		keys[1] = map->sorted[place]->keys[1];
	}
	return map->sorted[place]->value;
}

void xt_map_release(struct xtp_map *map)
{
	free(map->slots);
	free(map->sorted);
}
