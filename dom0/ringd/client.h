/* One session, as the rings' owner knows it, and what its request means for Xen. */
#pragma once

#include "dom0/ringd/control.h"
#include "dom0/ringd/tracing.h"

enum {
	/* Waking a session costs more than writing this much. */
	XT_WAKE_BYTES = 512 * 1024,
};

struct xt_client {
	int socket;   /* borrowed */
	int event_fd; /* or -1 */
	struct xt_request request;
	struct xt_shm_ring shm;
	struct xt_client_filter *filter;
	uint64_t woken_ns;
	uint64_t woken_at_bytes;
};

/* It takes over @fds, which are the shared ring and perhaps an eventfd. */
int xt_client_create(const struct xt_request *request, int fds[XT_CONTROL_MAX_FDS],
		     struct xt_client **out, struct xt_error *err);
void xt_client_destroy(struct xt_client *client);

/* @domains come from another process, and are checked. */
int xt_client_choose(struct xt_client *client, const struct xt_domain_set *domains,
		     struct xt_error *err);

/* Not where Xen overwrites: those rings have one reader, for whom Xen's own filter is exact. */
bool xt_request_filters_in_dom0(const struct xt_request *request);
void xt_demand_add(struct xt_demand *demand, const struct xt_request *request);
