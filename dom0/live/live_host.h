/* The running host, as the source of a live trace: its records, and its domains as they change. */
#pragma once

#include "dom0/ringd/ring_client.h"
#include "dom0/session/domain_watch.h"
#include "dom0/trace/live/live_trace.h"

/* Fill in the trace, and zero the rest. */
struct xt_live_host {
	struct xt_live_trace *trace;
	struct xt_ring_client *ring_client; /* the caller opens it; NULL if there is none */
	uint64_t asked_ns;
	struct xt_metadata *metadata;
	struct xt_domain_watch *domain_watch;
	uint64_t edition; /* of the metadata */
};

/* For xt_live_trace_create(), but with no name. */
struct xt_traced_host xt_live_host_describe(const struct xt_xen *xen);

int xt_live_host_watch_domains(struct xt_live_host *host, struct xt_xen *xen,
			       const struct xt_notes *notes, struct xt_error *err);

/* Give the trace the domains, if they have changed. Those that have gone lately have "ended". */
void xt_live_host_update_domains(struct xt_live_host *host);

/* Ask for records every @interval_ns. Wait for them, for @fd unless it is -1, or a signal. */
void xt_live_host_wait(struct xt_live_host *host, int fd, uint64_t interval_ns,
		       uint64_t deadline_ns);

/* Give the trace the records that have come or, if it @drains, all up to this moment. */
int xt_live_host_read(struct xt_live_host *host, bool drains, struct xt_error *err);

void xt_live_host_leave_rings(struct xt_live_host *host);

/* False means that xenstore hangs: the Xen handle and the notes must then stay as they are. */
bool xt_live_host_release(struct xt_live_host *host);
