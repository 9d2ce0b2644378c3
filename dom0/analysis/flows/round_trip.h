/*
 * A round trip: a request's response time, cut into legs
 *
 *   │ sending │ request │ server │ replying │ reply │
 *   ▲ its first send begins    its last receive ▲
 *
 * The request's last message and the reply's last each have a path. Between them the server has
 * it. An end that is not recorded leaves fewer legs. They always add up to the response time.
 */
#pragma once

#include "dom0/analysis/flows/path.h"
#include "dom0/analysis/flows/requests.h"

enum xt_leg_kind {
	XT_LEG_SENDING, /* from the request's first event to its last */
	XT_LEG_REQUEST,
	XT_LEG_SERVER,
	XT_LEG_REPLYING, /* from the reply's first send to its last */
	XT_LEG_REPLY,
	XT_LEG_AWAY,   /* anywhere beyond the client's socket */
	XT_LEG_UNREAD, /* in the socket of the one end that is recorded */
	XT_LEG_KINDS,
};

struct xt_leg {
	enum xt_leg_kind kind;
	/* Unless the leg is a message, this only has its times, and whose leg it is. */
	struct xt_message message;
	struct xt_message_path path;
};

/* Start it zeroed. */
struct xt_round_trip {
	const struct xt_ranked_request *request;
	struct xt_leg legs[XT_LEG_KINDS];
	size_t leg_count;
	/* The slowest that the server's process made while it had this one, as a proxy does. */
	struct xt_requests onward;
};

static inline bool xt_leg_is_message(const struct xt_leg *leg)
{
	return leg->kind == XT_LEG_REQUEST || leg->kind == XT_LEG_REPLY;
}

/* It borrows @request, which must have a reply. Release @trip whatever this returns. */
int xt_round_trip_trace(struct xt_round_trip *trip, const struct xt_ranked_request *request,
			struct xt_link_table *links, struct xt_error *err);
void xt_round_trip_release(struct xt_round_trip *trip);
