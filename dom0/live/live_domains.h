/* The live domains: the host's domains as they are now, in the form that a trace gives them. */
#pragma once

#include "dom0/session/domain_watch.h"
#include "dom0/trace/xen/description.h"

/* Start it zeroed. */
struct xt_live_domains {
	struct xt_metadata *metadata;
	struct xt_domain_watch *domain_watch;
	uint64_t edition;
};

int xt_live_domains_start(struct xt_live_domains *live_domains, struct xt_xen *xen,
			  const struct xt_notes *notes, struct xt_error *err);

/*
 * If anything has changed, fill the empty @description with an item for each domain, and return 1.
 * Those that have gone lately are there too, with "ended". Otherwise 0, or -ENOMEM.
 */
int xt_live_domains_read(struct xt_live_domains *live_domains, struct xt_description *description);

/* False means that xenstore hangs: the Xen handle and the notes must then stay as they are. */
bool xt_live_domains_stop(struct xt_live_domains *live_domains);
