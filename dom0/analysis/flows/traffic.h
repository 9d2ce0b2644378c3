/*
 * Traffic: a trace's socket events as ends, in time order
 *
 * It is always the whole trace, since an end's other end may lie outside the range or fail the
 * filters. Those only say which ends are chosen.
 */
#pragma once

#include "dom0/analysis/flows/sock_event.h"
#include "dom0/trace/cursor.h"

/* One of a node's events, borrowed for the call. */
struct xt_flow_event {
	const struct xt_event *event;
	const struct xt_sock_event *end; /* these two are NULL unless it is a socket's */
	const struct xt_socket_event *details;
};

struct xt_traffic_listener {
	void (*callback)(void *context, const struct xt_flow_event *flow_event);
	void *context;
	const bool *stop; /* as in xt_listener */
};

/* Whether any node was asked to record sockets. */
bool xt_traffic_is_recorded(const struct xt_cursor *cursor);

int xt_traffic_replay(struct xt_cursor *cursor, const struct xt_traffic_listener *listener,
		      struct xt_error *err);

/* The thread that made a node's event. Returns false for a loss. */
bool xt_flow_event_find_thread(const struct xt_flow_event *flow_event, uint32_t *tid,
			       uint32_t *pid);
