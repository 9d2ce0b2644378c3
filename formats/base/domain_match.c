#include "formats/base/domain_match.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "formats/base/buffer.h"
#include "formats/base/guest_uuid.h"

bool xt_domain_parse_id(const char *word, uint32_t *id)
{
	bool is_dom0 = strcmp(word, "dom0") == 0 || strcasecmp(word, "Domain-0") == 0;

	if (!is_dom0 && (!*word || word[strspn(word, "0123456789")]))
		return false;
	*id = is_dom0 ? 0 : xt_min(strtoull(word, NULL, 10), UINT32_MAX);
	return true;
}

bool xt_domain_is_called(const struct xt_domain_ref *domain, const char *word)
{
	return *word &&
	       (strcmp(domain->name ?: "", word) == 0 || strcasecmp(domain->uuid ?: "", word) == 0);
}

bool xt_domain_is_meant(const struct xt_domain_ref *domain, const char *word)
{
	uint32_t id = 0;

	return xt_domain_is_called(domain, word) ||
	       (xt_domain_parse_id(word, &id) && id == domain->id);
}

bool xt_domain_is_same_guest(const struct xt_domain_ref *a, const struct xt_domain_ref *b)
{
	return a->uuid && b->uuid && xt_uuid_may_be_one_guest(a->uuid, b->uuid) &&
	       (strcmp(a->uuid, b->uuid) == 0 || strcmp(a->name ?: "", b->name ?: "") == 0);
}

bool xt_domain_search_offer(struct xt_domain_search *search, const struct xt_domain_ref *domain)
{
	if (!xt_domain_is_meant(domain, search->word)) {
		search->nearest.typed = search->word;
		if (domain->name && *domain->name)
			xt_nearest_offer(&search->nearest, domain->name);
		return false;
	}
	XT_EACH (guest, search->guests, search->guest_count) {
		if (xt_domain_is_same_guest(guest, domain) ||
		    (guest->id == domain->id && guest->host == domain->host &&
		     strcmp(guest->uuid ?: "", domain->uuid ?: "") == 0))
			return true;
	}
	if (search->guest_count < XT_MAX_LISTED_GUESTS)
		search->guests[search->guest_count++] = *domain;
	else
		search->has_more = true;
	return true;
}

int xt_domain_search_check(const struct xt_domain_search *search, struct xt_error *err)
{
	struct xt_buffer list = { 0 };

	if (search->guest_count < 2)
		return 0;
	for (size_t i = 0; i < search->guest_count; i++) {
		const struct xt_domain_ref *guest = &search->guests[i];
		bool is_last = i + 1 == search->guest_count && !search->has_more;

		if (i)
			xt_buffer_printf(&list, is_last ? " or " : ", ");
		xt_buffer_printf(&list, "domain %.48s%s%u", guest->host ?: "",
				 guest->host ? "/" : "", guest->id);
		if (guest->uuid && *guest->uuid)
			xt_buffer_printf(&list, " (%.36s)", guest->uuid);
	}
	xt_error_set(err, "several-domains", "\"%.128s\" may mean %s%s; give the id or the UUID",
		     search->word, xt_buffer_borrow_text(&list),
		     search->has_more ? " or others" : "");
	xt_buffer_release(&list);
	return -ENOTUNIQ;
}

/* The domain with the longest name that has a comma, and is whole words at the front of @list. */
static const struct xt_domain_ref *
find_name_with_comma(const char *list, const struct xt_domain_ref *domains, size_t count)
{
	const struct xt_domain_ref *found = NULL;
	size_t longest = 0;

	XT_EACH (domain, domains, count) {
		const char *name = domain->name;
		size_t len = name ? strlen(name) : 0;

		if (len <= longest || !strchr(name, ',') || strncmp(list, name, len) != 0)
			continue;

		char next = list[len + strspn(list + len, XT_LIST_SPACES)];
		if (!next || next == ',') {
			found = domain;
			longest = len;
		}
	}
	return found;
}

static bool is_list_of_domains(const char *list, const struct xt_domain_ref *domains, size_t count)
{
	bool is_meant = true;

	while (list && is_meant) {
		size_t len = 0;
		const char *at = xt_list_take(&list, &len);
		char word[256];

		snprintf(word, sizeof(word), "%.*s", (int)len, at);
		is_meant = false;
		XT_EACH (domain, domains, count)
			is_meant |= xt_domain_is_meant(domain, word);
	}
	return is_meant;
}

int xt_domain_list_split(const char *list, const struct xt_domain_ref *domains, size_t count,
			 struct xt_words *words, struct xt_error *err)
{
	while (list) {
		size_t len = 0;
		const char *at = xt_list_take(&list, &len);
		const struct xt_domain_ref *named = find_name_with_comma(at, domains, count);

		if (named && is_list_of_domains(named->name, domains, count))
			return XT_FAIL(
				err, ENOTUNIQ, "several-domains",
				"\"%.128s\" is the name of domain %u, and also a list of others; give ids or UUIDs",
				named->name, named->id);
		if (named) {
			len = strlen(named->name);
			list = strchr(at + len, ',');
			list = list ? list + 1 : NULL;
		}
		if (len)
			xt_words_add(words, "%.*s", (int)len, at);
	}
	return words->oom ? XT_FAIL_MEMORY(err) : 0;
}
