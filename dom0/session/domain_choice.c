#include "dom0/session/domain_choice.h"

#include <stdlib.h>
#include <string.h>

#include "dom0/xen/domain.h"
#include "dom0/xen/xenstore.h"
#include "formats/base/io.h"

/* The domains that exist as the session begins. */
struct listing {
	struct xt_domain_ref *domains;
	size_t count;
	struct xt_words texts;
};

static const char *keep(struct listing *listing, const char *text)
{
	xt_words_add(&listing->texts, "%s", text ?: "");
	return listing->texts.oom ? NULL : listing->texts.list[listing->texts.count - 1];
}

static int list_domains(struct listing *listing, struct xt_xen *xen, struct xt_error *err)
{
	struct xt_xenstore *store = xt_xenstore_open();
	struct xt_domain domain;
	bool oom = false;

	for (uint32_t from = 0; xt_xenstore_list_domain(store, xen, from, &domain) == 0;
	     from = domain.id + 1) {
		char *name = xt_xenstore_read(store, "/local/domain/%u/name", domain.id);

		xt_xenstore_find_lasting_uuid(store, &domain);
		const struct xt_domain_ref ref = { domain.id, keep(listing, name),
						   keep(listing, domain.uuid) };
		oom |= !XT_APPEND(listing->domains, listing->count, ref);
		free(name);
	}
	xt_xenstore_close(store);
	return oom || listing->texts.oom ? XT_FAIL_MEMORY(err) : 0;
}

static int add_id(struct xt_domain_choice *choice, uint32_t id, struct xt_error *err)
{
	return xt_domain_set_add(&choice->set, id)
		       ? 0
		       : XT_FAIL(err, E2BIG, "limit",
				 "the limit is %d domains; leave it out for all",
				 XT_MAX_CHOSEN_DOMAINS);
}

static int choose_by_id(struct xt_domain_choice *choice, struct xt_xen *xen, const char *word,
			uint32_t id, struct xt_error *err)
{
	struct xt_domain domain;
	int result = id < XT_DOMAIN_FIRST_RESERVED ? xt_domain_find(xen, id, &domain) : -ENOENT;

	if (result == -ENOTSUP || (result == 0 && domain.id == id))
		return add_id(choice, id, err);
	return XT_FAIL(err, ENOENT, "no-domain",
		       "no domain has the id \"%s\"; `xl list` shows them", word);
}

static int choose_by_name(struct xt_domain_choice *choice, const struct listing *listing,
			  const char *word, struct xt_error *err)
{
	struct xt_domain_search search = { word };

	XT_EACH (domain, listing->domains, listing->count) {
		if (xt_domain_search_offer(&search, domain) && add_id(choice, domain->id, err))
			return -E2BIG;
	}
	if (!search.guest_count)
		return XT_FAIL(err, ENOENT, "no-domain",
			       "no domain has the name or UUID \"%s\" (`xl list -v` shows them)%s",
			       word, xt_nearest_hint(&search.nearest).text);
	return xt_domain_search_check(&search, err);
}

static int split_lists(struct xt_domain_choice *choice, const char *lists,
		       const struct listing *listing, struct xt_error *err)
{
	char *copy = strdup(lists);
	int result = copy ? 0 : XT_FAIL_MEMORY(err);

	for (char *rest = copy; result == 0 && rest;)
		result = xt_domain_list_split(strsep(&rest, "\n"), listing->domains, listing->count,
					      &choice->words, err);
	free(copy);
	return result;
}

/* Ids alone work while xenstored hangs. */
static bool has_only_ids(const char *lists)
{
	return !lists[strspn(lists, "0123456789," XT_LIST_SPACES)];
}

int xt_domain_choice_resolve(struct xt_domain_choice *choice, const char *lists, struct xt_xen *xen,
			     struct xt_error *err)
{
	struct listing listing = { 0 };
	uint32_t id = 0;

	*choice = (struct xt_domain_choice){ xt_eventfd_create(), PTHREAD_MUTEX_INITIALIZER };
	if (choice->event_fd < 0)
		return XT_FAIL_ERRNO(err, "no-thread", "cannot create an eventfd");

	int result = has_only_ids(lists) ? 0 : list_domains(&listing, xen, err);
	if (result == 0)
		result = split_lists(choice, lists, &listing, err);
	for (size_t i = 0; result == 0 && i < choice->words.count; i++) {
		const char *word = choice->words.list[i];

		result = xt_domain_parse_id(word, &id)
				 ? choose_by_id(choice, xen, word, id, err)
				 : choose_by_name(choice, &listing, word, err);
	}
	if (result)
		xt_error_prefix(err, "--domain");
	xt_words_release(&listing.texts);
	free(listing.domains);
	return result;
}

void xt_domain_choice_release(struct xt_domain_choice *choice)
{
	xt_close(&choice->event_fd);
	xt_words_release(&choice->words);
}

void xt_domain_choice_update(void *context, const struct xt_domain_ref *domain, bool is_present)
{
	struct xt_domain_choice *choice = context;
	uint32_t id = 0;

	pthread_mutex_lock(&choice->lock);
	size_t count_before = choice->set.count;
	if (!is_present)
		xt_domain_set_remove(&choice->set, domain->id);
	XT_EACH (word, choice->words.list, choice->words.count) {
		if (is_present && !xt_domain_parse_id(*word, &id) &&
		    xt_domain_is_called(domain, *word))
			xt_domain_set_add(&choice->set, domain->id);
	}
	if (choice->set.count != count_before)
		xt_eventfd_signal(choice->event_fd);
	pthread_mutex_unlock(&choice->lock);
}

struct xt_domain_set xt_domain_choice_read(struct xt_domain_choice *choice)
{
	pthread_mutex_lock(&choice->lock);
	struct xt_domain_set set = choice->set;
	xt_eventfd_silence(choice->event_fd);
	pthread_mutex_unlock(&choice->lock);
	return set;
}
