/* A host's domains by id and time. Xen reuses an id, though only after all the others. */
#pragma once

#include "dom0/trace/xen/description.h"
#include "formats/base/arena.h"
#include "formats/base/domain_match.h"

struct xt_known_domain {
	uint16_t id;
	const char *name; /* or NULL. A guest may have chosen it */
	const char *uuid; /* or NULL. It is the guest's, where the item has a temporary one */
	/* The name for a terminal, quoted if it could be taken for anything else; or NULL. */
	const char *shown;
	const struct xt_kv *item;
	uint64_t last_mention_tsc;
	const struct xt_known_domain *earlier; /* with the same id */
};

/* Start it zeroed. */
struct xt_domains {
	const struct xt_known_domain **latest; /* by id; NULL if there are none */
	struct xt_known_domain *list;
	size_t count;
	struct xt_arena arena;
};

/* It borrows from @description, which must change no more. Returns 0 or -ENOMEM. */
int xt_domains_gather(struct xt_domains *domains, const struct xt_description *description);
void xt_domains_release(struct xt_domains *domains);

static inline struct xt_domain_ref xt_known_domain_borrow_ref(const struct xt_known_domain *domain)
{
	return (struct xt_domain_ref){ domain->id, domain->name, domain->uuid };
}

/* The domain that had @id at @tsc, or NULL. */
static inline const struct xt_known_domain *xt_domains_find(const struct xt_domains *domains,
							    uint64_t id, uint64_t tsc)
{
	const struct xt_known_domain *domain =
		domains->latest && id <= UINT16_MAX ? domains->latest[id] : NULL;

	while (domain && domain->earlier && tsc <= domain->earlier->last_mention_tsc)
		domain = domain->earlier;
	return domain;
}
