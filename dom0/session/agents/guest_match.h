/* Choosing nodes by what a user typed. */
#pragma once

#include "dom0/xen/guests.h"
#include "formats/base/domain_match.h"

static inline struct xt_domain_ref xt_guest_borrow_ref(const struct xt_guest *guest)
{
	return (struct xt_domain_ref){ guest->domain, guest->name, guest->uuid };
}

/* Whether @word is "all", or a glob that is not itself the name of a guest. */
bool xt_guests_is_pattern(const struct xt_guest *list, size_t count, const char *word);

/* A name, an id or a UUID; or a pattern, which means only guests that have an agent. */
bool xt_guest_is_meant(const struct xt_guest *guest, const char *word, bool is_pattern);

/* The one guest that @word names, or NULL with an error that suggests another or lists twins. */
const struct xt_guest *xt_guests_find(const struct xt_guest *list, size_t count, const char *word,
				      struct xt_error *err);

/* A guest keeps its UUID, and not its id, when it reboots. NULL if it is not there. */
const struct xt_guest *xt_guests_find_again(const struct xt_guest *list, size_t count,
					    const char *uuid, const char *name);

/* Whether @home can call it. */
int xt_guest_check(const struct xt_guest *guest, const struct xt_home *home, struct xt_error *err);

/* Whether @word, as --home, means the domain in which we run. */
int xt_home_check(const struct xt_home *home, const char *word, struct xt_error *err);

/* Whether @home is dom0, or has been given guests. */
int xt_home_check_granted(const struct xt_home *home, struct xt_error *err);
