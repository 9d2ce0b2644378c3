#include "dom0/trace/domains.h"

#include <errno.h>

#include "formats/base/text.h"

enum {
	/* A longer name is cut where it is shown, since it would be on every line. */
	LONGEST_SHOWN_BYTES = 64,
};

static const char *show_name(struct xt_domains *domains, const char *name)
{
	struct xt_buffer quoted = { 0 };
	size_t len = strlen(name);

	if (strspn(name, XT_LETTERS) && strspn(name, XT_WORD_CHARACTERS ".-") == len &&
	    len <= LONGEST_SHOWN_BYTES && strcmp(name, "idle") != 0)
		return name;
	xt_text_quote(&quoted, name, xt_min(len, LONGEST_SHOWN_BYTES), XT_TEXT_FOR_TERMINAL);
	xt_buffer_add(&quoted, "...", len > LONGEST_SHOWN_BYTES ? 3 : 0);

	const char *shown = quoted.failed
				    ? NULL
				    : xt_arena_copy_text(&domains->arena, (const char *)quoted.data,
							 quoted.len);
	xt_buffer_release(&quoted);
	return shown;
}

int xt_domains_gather(struct xt_domains *domains, const struct xt_description *description)
{
	if (!xt_description_borrow(description, "domain"))
		return 0;
	domains->latest = xt_arena_allocate(&domains->arena, UINT16_MAX + 1,
					    sizeof(const struct xt_known_domain *));
	domains->list =
		xt_arena_allocate(&domains->arena, description->count, sizeof(*domains->list));
	if (!domains->latest || !domains->list)
		return -ENOMEM;

	for (size_t i = 0; i < description->count; i++) {
		const struct xt_kv *item = &description->items[i];
		uint64_t id = 0;

		if (!xt_kv_is(item, "domain") || !xt_kv_get_number(item, "domain", &id) ||
		    id > UINT16_MAX)
			continue;

		struct xt_known_domain *domain = &domains->list[domains->count++];
		*domain = (struct xt_known_domain){
			.id = id,
			.name = xt_kv_borrow_text(item, "name"),
			.uuid = xt_kv_borrow_text(item, "uuid"),
			.item = item,
			.last_mention_tsc = description->mention_tscs[i],
			.earlier = domains->latest[id],
		};
		domains->latest[id] = domain;
		domain->shown = domain->name ? show_name(domains, domain->name) : NULL;
		if (domain->name && !domain->shown)
			return -ENOMEM;
	}
	return 0;
}

void xt_domains_release(struct xt_domains *domains)
{
	xt_arena_release(&domains->arena);
	*domains = (struct xt_domains){ 0 };
}
