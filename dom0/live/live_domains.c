#include "dom0/live/live_domains.h"

#include "formats/xentrace/record.h"

int xt_live_domains_start(struct xt_live_domains *live_domains, struct xt_xen *xen,
			  const struct xt_notes *notes, struct xt_error *err)
{
	live_domains->metadata = xt_metadata_create(NULL, NULL);
	if (!live_domains->metadata)
		return XT_FAIL_MEMORY(err);

	struct xt_domain_watch_options options = { xen, live_domains->metadata, *notes };
	return xt_domain_watch_start(&options, &live_domains->domain_watch, err);
}

static int add_items(struct xt_description *description, const struct xt_buffer *records)
{
	const uint32_t *words = (const uint32_t *)records->data;
	size_t count = records->len / sizeof(*words);
	int result = records->failed ? -ENOMEM : 0;

	for (size_t at = 0; result == 0 && at < count; at += xt_header_total_words(words[at])) {
		struct xt_kv item = { 0 };

		if (xt_header_event(words[at]) != XT_EVENT_KV_BEGIN)
			continue;
		if (xt_kv_decode(words + at, (count - at) * sizeof(*words), &item) ||
		    xt_description_add(description, &item, 0))
			result = -ENOMEM;
		xt_kv_release(&item);
	}
	xt_description_close(description);
	return result;
}

int xt_live_domains_read(struct xt_live_domains *live_domains, struct xt_description *description)
{
	struct xt_buffer records = { 0 };
	int result = 0;

	if (xt_metadata_encode(live_domains->metadata, UINT64_MAX, false, &records) !=
	    live_domains->edition) {
		live_domains->edition =
			xt_metadata_encode(live_domains->metadata, 0, true, &records);
		result = add_items(description, &records) ?: 1;
	}
	xt_buffer_release(&records);
	return result;
}

bool xt_live_domains_stop(struct xt_live_domains *live_domains)
{
	if (!xt_domain_watch_stop(live_domains->domain_watch))
		return false;
	xt_metadata_destroy(live_domains->metadata);
	*live_domains = (struct xt_live_domains){ 0 };
	return true;
}
