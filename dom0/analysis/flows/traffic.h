/* Traffic: the nodes' events in time order, with those of sockets decoded. */
#pragma once

#include "dom0/analysis/flows/sock_event.h"
#include "dom0/trace/cursor.h"

enum xt_actor_kind {
	XT_ACTOR_SENDS,
	XT_ACTOR_RECEIVES,
	XT_ACTOR_OTHER, /* any other event of a thread */
	XT_ACTOR_NONE,	/* a gap, which may hide events of any thread */
};

/* Who made an event, and all that a search can choose it by. It has no padding. */
struct xt_actor {
	uint32_t tid;
	uint32_t pid;
	uint16_t run;
	uint16_t kind;
	/* Only a socket event has these. */
	uint32_t is_client;
	char comm[XT_SOCK_EVENT_COMM_BYTES];
};

/* One of a node's events, borrowed for the call. */
struct xt_flow_event {
	const struct xt_event *event;
	const struct xt_sock_event *socket; /* these two are NULL unless it is a socket's */
	const struct xt_socket_event *details;
	struct xt_actor actor;
};

struct xt_traffic_listener {
	void (*callback)(void *context, const struct xt_flow_event *event);
	void *context;
	const bool *stop; /* as in xt_listener */
};

/* Whether any node was asked to record sockets. */
bool xt_traffic_is_recorded(const struct xt_cursor *cursor);

/* Every event in @range comes. The cursor's own range and filters only say which are chosen. */
int xt_traffic_replay(struct xt_cursor *cursor, struct xt_range range,
		      const struct xt_traffic_listener *listener, struct xt_error *err);
