#include "dom0/trace/xen/description.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static bool have_same_uuid(const struct xt_kv *a, const struct xt_kv *b)
{
	return strcmp(xt_kv_borrow_text(a, "uuid") ?: "", xt_kv_borrow_text(b, "uuid") ?: "") == 0;
}

/* Rotated parts repeat their key/value records, and may have been joined with cat. */
static bool is_repeated(const struct xt_description *description, const struct xt_kv *item)
{
	enum {
		/* Looking further back would take quadratic time. */
		REACH = 2048
	};

	for (size_t i = description->count - xt_min(description->count, REACH);
	     i < description->count; i++) {
		if (xt_kv_equal(&description->items[i], item))
			return true;
	}
	return false;
}

/* Sets *@place to where the place of @item's domain is kept, or to NULL for another kind. */
static int find_domain_place(struct xt_description *description, const struct xt_kv *item,
			     uint32_t **place)
{
	uint64_t domain = 0;

	*place = NULL;
	if (!xt_kv_is(item, "domain") || !xt_kv_get_number(item, "domain", &domain) ||
	    domain > UINT16_MAX)
		return 0;
	if (!description->place_of_domain)
		description->place_of_domain = calloc(UINT16_MAX + 1, sizeof(**place));
	if (!description->place_of_domain)
		return -ENOMEM;
	*place = &description->place_of_domain[domain];
	return 0;
}

int xt_description_add(struct xt_description *description, const struct xt_kv *item, uint64_t tsc)
{
	struct xt_kv *slot = NULL;
	uint32_t *place = NULL;

	if (find_domain_place(description, item, &place))
		return -ENOMEM;
	if (place && *place && have_same_uuid(&description->items[*place - 1], item))
		slot = &description->items[*place - 1];
	else if (is_repeated(description, item))
		return 0;

	size_t bytes = description->bytes + item->pairs.len - (slot ? slot->pairs.len : 0);
	if (bytes + description->count * sizeof(*item) > XT_DESCRIPTION_MAX_BYTES) {
		description->left_out++;
		return 0;
	}
	if (!slot) {
		slot = xt_array_grow(&description->items, description->count, sizeof(*slot));
		if (!slot ||
		    !xt_array_grow(&description->mention_tscs, description->count, sizeof(tsc)))
			return -ENOMEM;
		description->count++;
		if (place)
			*place = description->count;
	}
	description->bytes = bytes;
	description->mention_tscs[slot - description->items] = tsc;
	xt_kv_copy(slot, item);
	return slot->pairs.failed ? -ENOMEM : 0;
}

void xt_description_close(struct xt_description *description)
{
	free(description->place_of_domain);
	description->place_of_domain = NULL;
}

void xt_description_release(struct xt_description *description)
{
	for (size_t i = 0; i < description->count; i++)
		xt_kv_release(&description->items[i]);
	free(description->items);
	free(description->mention_tscs);
	free(description->place_of_domain);
	*description = (struct xt_description){ 0 };
}

const struct xt_kv *xt_description_borrow(const struct xt_description *description,
					  const char *kind)
{
	for (size_t i = 0; i < description->count; i++) {
		if (xt_kv_is(&description->items[i], kind))
			return &description->items[i];
	}
	return NULL;
}

const char *xt_description_borrow_text(const struct xt_description *description, const char *kind,
				       const char *key)
{
	const struct xt_kv *item = xt_description_borrow(description, kind);

	return item ? xt_kv_borrow_text(item, key) : NULL;
}

uint32_t xt_description_find_khz(const struct xt_description *description)
{
	const struct xt_kv *host = xt_description_borrow(description, "host");
	uint64_t khz = 0;

	return host && xt_kv_get_number(host, "cpu_khz", &khz) && khz <= UINT32_MAX ? khz : 0;
}
