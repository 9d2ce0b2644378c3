/* One session, as the rings' owner knows it, and what its request means for Xen. */
#pragma once

#include "dom0/home/control.h"
#include "dom0/home/tracing.h"

enum {
	/* Waking a session costs more than writing this much. */
	XT_BELL_BYTES = 512 * 1024,
};

struct xt_member {
	int socket; /* borrowed */
	int bell;   /* or -1 */
	struct xt_request request;
	struct xt_spool spool;
	struct xt_feed *feed;
	uint64_t rang_ns;
	uint64_t rang_at_bytes;
};

/* It takes over @fds, which are the spool and perhaps a bell. */
int xt_member_create(const struct xt_request *request, int fds[XT_CONTROL_MAX_FDS],
		     struct xt_member **out, struct xt_error *err);
void xt_member_destroy(struct xt_member *member);

/* @domains come from another process, and are checked. */
int xt_member_choose(struct xt_member *member, const struct xt_domain_set *domains,
		     struct xt_error *err);

/* Not where Xen overwrites: those rings have one reader, for whom Xen's own filter is exact. */
bool xt_request_filters_in_dom0(const struct xt_request *request);
void xt_demand_add(struct xt_demand *demand, const struct xt_request *request);
