#include "dom0/export/intern.h"

#include <stdlib.h>

#define SCATTER 0x9e3779b97f4a7c15

enum {
	MIN_CAPACITY = 256,
};

/* Where it is, or else where it belongs. */
static struct xt_numbered *find_place(const struct xt_intern *numbering, const void *address,
				      uint64_t detail)
{
	uint64_t mixed = ((uintptr_t)address ^ detail) * SCATTER;

	for (size_t at = (mixed ^ mixed >> 32) * SCATTER >> 32;; at++) {
		struct xt_numbered *place = &numbering->places[at & (numbering->capacity - 1)];

		if (!place->number || (place->address == address && place->detail == detail))
			return place;
	}
}

static bool grow(struct xt_intern *numbering)
{
	size_t capacity = xt_max(2 * numbering->capacity, MIN_CAPACITY);
	struct xt_intern larger = { calloc(capacity, sizeof(struct xt_numbered)), capacity,
				    numbering->count };

	if (!larger.places)
		return false;
	for (size_t i = 0; i < numbering->capacity; i++) {
		const struct xt_numbered *old = &numbering->places[i];

		if (old->number)
			*find_place(&larger, old->address, old->detail) = *old;
	}
	free(numbering->places);
	*numbering = larger;
	return true;
}

uint32_t xt_intern_find(const struct xt_intern *numbering, const void *address, uint64_t detail)
{
	return numbering->count ? find_place(numbering, address, detail)->number : 0;
}

uint32_t xt_intern_add(struct xt_intern *numbering, const void *address, uint64_t detail)
{
	if (numbering->count >= numbering->capacity / 2 && !grow(numbering))
		return 0;
	*find_place(numbering, address, detail) =
		(struct xt_numbered){ address, detail, ++numbering->count };
	return numbering->count;
}

void xt_intern_release(struct xt_intern *numbering)
{
	free(numbering->places);
	*numbering = (struct xt_intern){ 0 };
}
