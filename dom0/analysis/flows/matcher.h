/*
 * The matcher: which send each receive had its bytes from
 *
 * It reads the trace once, and holds an end only until all its bytes are linked. So links do not
 * come in time order. Each byte of each end is in a link, or is said to have none and why.
 */
#pragma once

#include "dom0/analysis/flows/traffic.h"

struct xt_match_listener {
	void (*end)(void *context,
		    const struct xt_sock_event *end); /* as it is met; it may be NULL */
	void (*link)(void *context, const struct xt_link *link);
	/* It may be NULL. */
	void (*unlinked)(void *context, const struct xt_sock_event *end, uint32_t bytes,
			 enum xt_unlinked reason);
	void *context;
	/* If it is set, only ends that could share bytes with it are matched. */
	const struct xt_sock_event *only;
};

/* If it had to give up on ends for want of room, it says so in the trace's notes. */
int xt_match(struct xt_cursor *cursor, const struct xt_match_listener *listener,
	     struct xt_error *err);
