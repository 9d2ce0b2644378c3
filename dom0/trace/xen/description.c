#include "dom0/trace/xen/description.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "formats/base/guest_uuid.h"

/* What cannot be found out again of a domain that is being destroyed. */
static const char *const lasting_keys[] = { "name",	 "created",  "pool_name", "pool_cpus",
					    "scheduler", "weight",   "cap",	  "budget_us",
					    "period_us", "affinity", "shutdown" };

/* The UUID of the one domain that both describe, or NULL. They have one id. */
static const char *find_lasting_uuid(const struct xt_kv *earlier, const struct xt_kv *later)
{
	return xt_uuid_choose_lasting(xt_kv_borrow_text(earlier, "uuid"),
				      xt_kv_borrow_text(later, "uuid"));
}

static void add_field(struct xt_kv *item, const struct xt_kv_field *field)
{
	if (field->is_number)
		xt_kv_add_number(item, field->key, field->number);
	else
		xt_kv_add_text(item, field->key, field->text);
}

/*
 * A capture may describe a domain that got a temporary UUID as one that ended, and another that was
 * created and has few facts. Returns false if @later needs nothing from @earlier.
 */
static bool merge_domain(struct xt_kv *merged, const struct xt_kv *earlier,
			 const struct xt_kv *later)
{
	const char *created = xt_kv_borrow_text(earlier, "created");
	bool has_new_uuid = strcmp(xt_kv_borrow_text(earlier, "uuid") ?: "",
				   xt_kv_borrow_text(later, "uuid") ?: "") != 0;
	struct xt_kv_field field;

	if (!has_new_uuid &&
	    (!created || strcmp(created, xt_kv_borrow_text(later, "created") ?: created) == 0))
		return false;
	for (size_t at = 0; xt_kv_next(later, &at, &field);) {
		if (strcmp(field.key, "uuid") == 0)
			field = (struct xt_kv_field){ "uuid", find_lasting_uuid(earlier, later) };
		if (strcmp(field.key, "created") != 0)
			add_field(merged, &field);
	}
	for (size_t i = 0; i < XT_COUNT(lasting_keys); i++) {
		const char *text = xt_kv_borrow_text(earlier, lasting_keys[i]);
		uint64_t number = 0;

		if (!text || xt_kv_borrow_text(merged, lasting_keys[i]))
			continue;
		if (xt_kv_get_number(earlier, lasting_keys[i], &number))
			xt_kv_add_number(merged, lasting_keys[i], number);
		else
			xt_kv_add_text(merged, lasting_keys[i], text);
	}
	return true;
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

/* Put @item in @slot or, if that is NULL, in a new one, which *@place then names. */
static int store(struct xt_description *description, const struct xt_kv *item, uint64_t tsc,
		 struct xt_kv *slot, uint32_t *place)
{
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

int xt_description_add(struct xt_description *description, const struct xt_kv *item, uint64_t tsc)
{
	struct xt_kv merged = { 0 };
	uint32_t *place = NULL;

	if (find_domain_place(description, item, &place))
		return -ENOMEM;

	struct xt_kv *slot = place && *place ? &description->items[*place - 1] : NULL;
	if (!slot || !find_lasting_uuid(slot, item))
		return is_repeated(description, item) ? 0
						      : store(description, item, tsc, NULL, place);
	if (merge_domain(&merged, slot, item))
		item = &merged;

	int result = merged.pairs.failed ? -ENOMEM : store(description, item, tsc, slot, place);
	xt_kv_release(&merged);
	return result;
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
