/*
 * Which domain a user means
 *
 * Every option that takes a domain takes its id, its UUID or its name. Under xapi a name is the
 * VM's label, which is free text and need not be unique. Guests that share one are twins.
 */
#pragma once

#include "formats/base/error.h"
#include "formats/base/nearest.h"
#include "formats/base/words.h"

enum {
	XT_MAX_LISTED_GUESTS = 6,
};

/* It borrows its texts, each of which may be NULL or empty. */
struct xt_domain_ref {
	uint32_t id;
	const char *name;
	const char *uuid;
	const char *host; /* only where there are several */
};

/* Whether @word is a number, "dom0" or "Domain-0". A number that is too large gives UINT32_MAX. */
bool xt_domain_parse_id(const char *word, uint32_t *id);

/* Whether @word is its name or UUID, which outlast a domain. */
bool xt_domain_is_called(const struct xt_domain_ref *domain, const char *word);

/* That, or its id. */
bool xt_domain_is_meant(const struct xt_domain_ref *domain, const char *word);

/* Whether both are known to be domains of one guest, as after a reboot or in a migration. */
bool xt_domain_is_same_guest(const struct xt_domain_ref *a, const struct xt_domain_ref *b);

/* The guests that a word means. Fill in @word, zero the rest, and offer each domain. */
struct xt_domain_search {
	const char *word;
	struct xt_nearest nearest;
	struct xt_domain_ref guests[XT_MAX_LISTED_GUESTS]; /* the first domain of each */
	size_t guest_count;
	bool has_more;
};

/* Returns whether it is meant. */
bool xt_domain_search_offer(struct xt_domain_search *search, const struct xt_domain_ref *domain);

/* If the word means several guests, fail with their ids and UUIDs, and how to choose. */
int xt_domain_search_check(const struct xt_domain_search *search, struct xt_error *err);

/*
 * Add the words of @list, which has commas between them, to @words. A comma in the name of one of
 * @domains is part of that word. It fails if the parts of such a name mean domains too.
 */
int xt_domain_list_split(const char *list, const struct xt_domain_ref *domains, size_t count,
			 struct xt_words *words, struct xt_error *err);
