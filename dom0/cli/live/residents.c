#include "dom0/cli/live/residents.h"

#include "formats/xentrace/record.h"

int xt_residents_start(struct xt_residents *residents, struct xt_xen *xen,
		       const struct xt_notes *notes, struct xt_error *err)
{
	residents->catalog = xt_catalog_create(NULL, NULL);
	if (!residents->catalog)
		return XT_FAIL_MEMORY(err);

	struct xt_census_options options = { xen, residents->catalog, *notes };
	return xt_census_start(&options, &residents->census, err);
}

static int add_items(struct xt_description *description, const struct xt_buffer *records)
{
	const uint32_t *words = (const uint32_t *)records->data;
	size_t count = records->len / sizeof(*words);
	int result = records->failed ? -ENOMEM : 0;

	for (size_t at = 0; result == 0 && at < count; at += xt_header_total_words(words[at])) {
		struct xt_item item = { 0 };

		if (xt_header_event(words[at]) != XT_EVENT_ITEM_BEGIN)
			continue;
		if (xt_item_decode(words + at, (count - at) * sizeof(*words), &item) ||
		    xt_description_add(description, &item, 0))
			result = -ENOMEM;
		xt_item_release(&item);
	}
	xt_description_close(description);
	return result;
}

int xt_residents_read(struct xt_residents *residents, struct xt_description *description)
{
	struct xt_buffer records = { 0 };
	int result = 0;

	if (xt_catalog_encode(residents->catalog, UINT64_MAX, false, &records) !=
	    residents->edition) {
		residents->edition = xt_catalog_encode(residents->catalog, 0, true, &records);
		result = add_items(description, &records) ?: 1;
	}
	xt_buffer_release(&records);
	return result;
}

bool xt_residents_stop(struct xt_residents *residents)
{
	if (!xt_census_stop(residents->census))
		return false;
	xt_catalog_destroy(residents->catalog);
	*residents = (struct xt_residents){ 0 };
	return true;
}
