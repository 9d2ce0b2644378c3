/*
 * The matcher: which send each receive had its bytes from
 *
 * It reads the trace once, and holds a socket event only until all its bytes are linked. So links
 * do not come in time order. Each byte of each event is in a link, or is said to have none and why.
 * It is always the whole trace, since a peer may lie outside the range or fail the filters.
 */
#pragma once

#include "dom0/analysis/flows/traffic.h"

struct xt_link_writer;
struct xt_requests;

/* Any callback may be NULL. */
struct xt_match_listener {
	void (*event)(void *context, const struct xt_sock_event *event); /* as it is met */
	void (*link)(void *context, const struct xt_link *link);
	xt_unlinked_handler *unlinked;
	void *context;
	/* If it is set, only events that could share bytes with it are matched. */
	const struct xt_sock_event *only;
	struct xt_requests *requests; /* if it is set, they are paired in the same pass */
};

/* @listener and @writer may be NULL. *@given_up counts the events that were let go for room. */
int xt_match(struct xt_cursor *cursor, const struct xt_match_listener *listener,
	     struct xt_link_writer *writer, uint64_t *given_up, struct xt_error *err);
