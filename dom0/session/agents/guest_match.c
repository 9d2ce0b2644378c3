#include "dom0/session/agents/guest_match.h"

#include <fnmatch.h>

#include "formats/base/guest_uuid.h"

bool xt_guests_is_pattern(const struct xt_guest *list, size_t count, const char *word)
{
	if (!strpbrk(word, "*?["))
		return strcmp(word, "all") == 0;
	XT_EACH (guest, list, count) {
		if (strcmp(guest->name, word) == 0)
			return false;
	}
	return true;
}

bool xt_guest_is_meant(const struct xt_guest *guest, const char *word, bool is_pattern)
{
	const struct xt_domain_ref domain = xt_guest_borrow_ref(guest);

	if (!is_pattern)
		return xt_domain_is_meant(&domain, word);
	return guest->info.is_there &&
	       (strcmp(word, "all") == 0 || fnmatch(word, guest->name, 0) == 0);
}

const struct xt_guest *xt_guests_find(const struct xt_guest *list, size_t count, const char *word,
				      struct xt_error *err)
{
	struct xt_domain_search search = { word };
	const struct xt_guest *found = NULL;

	XT_EACH (guest, list, count) {
		const struct xt_domain_ref domain = xt_guest_borrow_ref(guest);

		/* A guest that migrates within this host does not run in its receiver yet. */
		if (xt_domain_search_offer(&search, &domain) &&
		    (!found || xt_uuid_is_temporary(found->uuid)))
			found = guest;
	}
	if (!found)
		xt_error_set(err, "no-such-domain",
			     "there is no domain \"%s\" (`xentrail nodes --all` lists them)%s",
			     word, xt_nearest_hint(&search.nearest).text);
	return xt_domain_search_check(&search, err) ? NULL : found;
}

const struct xt_guest *xt_guests_find_again(const struct xt_guest *list, size_t count,
					    const char *uuid, const char *name)
{
	XT_EACH (guest, list, count) {
		if (*uuid ? strcmp(guest->uuid, uuid) == 0 : strcmp(guest->name, name) == 0)
			return guest;
	}
	return NULL;
}

int xt_guest_check(const struct xt_guest *guest, const struct xt_home *home, struct xt_error *err)
{
	if (guest->home != home->domain)
		return XT_FAIL(
			err, EPERM, "other-home",
			"%s obeys domain %u as its home; record there, or take it back with `xentrail grant dom0 %u`",
			guest->name, guest->home, guest->domain);
	if (guest->is_forbidden)
		return XT_FAIL(
			err, EPERM, "xsm-forbids",
			"Xen's security module, such as SILO on XenServer, forbids a channel from here to %s; in dom0, take it back with `xentrail grant dom0 %u`, and record there",
			guest->name, guest->domain);
	if (!guest->info.is_there)
		return XT_FAIL(err, ENOENT, "no-agent",
			       "%s has no agent; start xentrail-agent in it", guest->name);
	if (guest->info.protocol != XT_WIRE_VERSION)
		return XT_FAIL(
			err, EPROTONOSUPPORT, "protocol",
			"%s: its agent speaks protocol %u, and this program %d; use one release of xentrail on both sides",
			guest->name, guest->info.protocol, XT_WIRE_VERSION);
	return 0;
}

int xt_home_check(const struct xt_home *home, const char *word, struct xt_error *err)
{
	const struct xt_domain_ref domain = { home->domain, home->name, home->uuid };

	if (word ? xt_domain_is_meant(&domain, word) : !home->domain)
		return 0;
	if (!word)
		return XT_FAIL(
			err, EPERM, "not-dom0",
			"home is dom0 by default, and this is %s; give --home %u to trace from here the guests that dom0 has granted",
			home->name, home->domain);
	return XT_FAIL(
		err, EPERM, "not-home",
		"--home names %s, and this is %s; grant it the guests in dom0 with `xentrail grant %s GUEST`, and run this command in it",
		word, home->name, word);
}

int xt_home_check_granted(const struct xt_home *home, struct xt_error *err)
{
	if (home->domain && !home->cpu_khz)
		return XT_FAIL(
			err, EPERM, "not-home",
			"this is domain %u, which has been granted no guests; in dom0, run `xentrail grant %u GUEST`",
			home->domain, home->domain);
	return 0;
}
