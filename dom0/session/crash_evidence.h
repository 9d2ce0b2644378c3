/*
 * What dom0 can learn of a domain's end: both consoles, and whether it had closed its devices
 *
 * The toolstack removes the domain within moments, so some of it is noted while the domain lives.
 */
#pragma once

#include <time.h>

#include "dom0/xen/domain.h"
#include "dom0/xen/xenstore.h"
#include "formats/xentrace/kv.h"

enum {
	XT_CONSOLE_LOGS = 2, /* XenServer's, and xenconsoled's own */
};

struct xt_crash_evidence_source {
	struct xt_xen *xen;
	struct xt_xenstore *store;
	const char *console_dir;
	uint32_t domain;
	const char *name; /* or empty */
};

/* Of one domain. Start it zeroed. */
struct xt_crash_evidence {
	uint64_t console_frame;
	char log_name[256];   /* xenconsoled keeps the name that it first saw */
	bool shares_log_name; /* with another domain, so that log has the text of both */
	/* Each log as it was when it was first known, or when the domain last ended. */
	struct xt_log_mark {
		time_t time; /* 0 until then */
		uint64_t size;
	} marks[XT_CONSOLE_LOGS];
	bool has_ended_before;		   /* as in a soft reset */
	char device[XT_DEVICE_PATH_BYTES]; /* one that it has connected, or empty */
};

/* Now and then, while it lives. */
void xt_crash_evidence_watch(struct xt_crash_evidence *evidence,
			     const struct xt_crash_evidence_source *source);

/* As soon as it has ended: add the keys of a `crash` key/value record. */
void xt_crash_evidence_gather(struct xt_crash_evidence *evidence,
			      const struct xt_crash_evidence_source *source, struct xt_kv *item);
