/* The residents: the host's domains as they are now, in the form that a trace gives them. */
#pragma once

#include "dom0/home/census.h"
#include "dom0/store/description.h"

/* Start it zeroed. */
struct xt_residents {
	struct xt_catalog *catalog;
	struct xt_census *census;
	uint64_t edition;
};

int xt_residents_start(struct xt_residents *residents, struct xt_xen *xen,
		       const struct xt_notes *notes, struct xt_error *err);

/*
 * If anything has changed, fill the empty @description with an item for each domain, and return 1.
 * Those that have gone lately are there too, with "ended". Otherwise 0, or -ENOMEM.
 */
int xt_residents_read(struct xt_residents *residents, struct xt_description *description);

/* False means that xenstore hangs: the Xen handle and the notes must then stay as they are. */
bool xt_residents_stop(struct xt_residents *residents);
