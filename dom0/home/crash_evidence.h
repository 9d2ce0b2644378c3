/*
 * What dom0 can learn of a domain's end: both consoles, and whether it had closed its devices
 *
 * The toolstack removes the domain within moments, so some of it is noted while the domain lives.
 */
#pragma once

#include "dom0/xen/domain.h"
#include "dom0/xen/xenstore.h"
#include "formats/xentrace/item.h"

enum {
	XT_CONSOLE_LOGS = 2, /* XenServer's, and xenconsoled's own */
};

struct xt_evidence_source {
	struct xt_xen *xen;
	struct xt_xenstore *store;
	const char *console_folder;
	uint32_t domain;
	const char *name; /* or empty */
};

/* Of one domain. Start it zeroed. */
struct xt_evidence {
	uint64_t console_frame;
	bool has_log_sizes;
	uint64_t log_sizes[XT_CONSOLE_LOGS]; /* when it was first seen, or last ended */
	bool has_ended_before;		     /* as in a soft reset */
	char device[XT_DEVICE_PATH_BYTES];   /* one that it has connected, or empty */
};

/* Now and then, while it lives. */
void xt_evidence_watch(struct xt_evidence *evidence, const struct xt_evidence_source *source);

/* As soon as it has ended: add the keys of a `crash` item. */
void xt_evidence_gather(struct xt_evidence *evidence, const struct xt_evidence_source *source,
			struct xt_item *item);
