#include "dom0/session/domain_choice.h"

#include <stdlib.h>
#include <string.h>

#include "dom0/xen/domain.h"
#include "dom0/xen/xenstore.h"
#include "formats/base/io.h"

struct word {
	char text[256];
};

static bool take_word(const char **list, struct word *word)
{
	size_t len = strcspn(*list, ",");

	snprintf(word->text, sizeof(word->text), "%.*s", (int)len, *list);
	*list += len + ((*list)[len] == ',');
	return len;
}

static bool is_id(const struct word *word)
{
	return !word->text[strspn(word->text, "0123456789")];
}

static bool names(const struct word *word, uint32_t id, const char *name)
{
	if (strcmp(word->text, "dom0") == 0)
		return id == 0;
	return !is_id(word) && name && strcmp(word->text, name) == 0;
}

static long find_by_id(struct xt_xen *xen, const struct word *word)
{
	long id = strtol(word->text, NULL, 10);
	struct xt_domain domain;

	if (id >= XT_DOMAIN_FIRST_RESERVED)
		return -1;
	int result = xt_domain_find(xen, id, &domain);
	return result == -ENOTSUP || (result == 0 && domain.id == id) ? id : -1;
}

static long find_by_name(const struct word *word)
{
	struct xt_xenstore *store = xt_xenstore_open();
	long id = 0;

	for (; id >= 0; id = xt_xenstore_find_domain(store, id + 1)) {
		char *name = xt_xenstore_read(store, "/local/domain/%ld/name", id);
		bool is_found = names(word, id, name);

		free(name);
		if (is_found)
			break;
	}
	xt_xenstore_close(store);
	return id;
}

int xt_domain_choice_resolve(struct xt_domain_choice *choice, const char *list, struct xt_xen *xen,
			     struct xt_error *err)
{
	struct word word;

	*choice = (struct xt_domain_choice){ list, xt_eventfd_create(), PTHREAD_MUTEX_INITIALIZER };
	if (choice->event_fd < 0)
		return XT_FAIL_ERRNO(err, "no-thread", "cannot create an eventfd");
	while (take_word(&list, &word)) {
		long id = is_id(&word) ? find_by_id(xen, &word) : find_by_name(&word);

		if (id < 0)
			return XT_FAIL(
				err, ENOENT, "no-domain",
				"--domain: no domain has the %s \"%s\"; `xl list` shows them",
				is_id(&word) ? "id" : "name", word.text);
		if (!xt_domain_set_add(&choice->set, id))
			return XT_FAIL(err, E2BIG, "limit",
				       "--domain: the limit is %d domains; leave it out for all",
				       XT_MAX_CHOSEN_DOMAINS);
	}
	return 0;
}

void xt_domain_choice_update(void *context, uint32_t id, const char *name, bool is_present)
{
	struct xt_domain_choice *choice = context;
	const char *list = choice->list;
	struct word word;

	pthread_mutex_lock(&choice->lock);
	size_t count_before = choice->set.count;
	if (!is_present)
		xt_domain_set_remove(&choice->set, id);
	while (is_present && take_word(&list, &word)) {
		if (names(&word, id, name))
			xt_domain_set_add(&choice->set, id);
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
