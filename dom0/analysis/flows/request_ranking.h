/* A request that has been paired with its reply, and a list of the longest ones. */
#pragma once

#include "dom0/analysis/flows/traffic.h"

enum {
	XT_MAX_RANKED_REQUESTS = 1000,
	XT_REQUEST_PAYLOAD_BYTES = 128,
};

enum xt_doubt {
	XT_DOUBT_LOST,
	XT_DOUBT_PIPELINED,
	XT_DOUBT_STREAM,
	XT_DOUBT_ROLES,
	XT_DOUBT_DATAGRAM,
	XT_DOUBTS,
};

/* The id of a socket event. Those that are ranked in the end are read again in full. */
struct xt_sock_event_id {
	uint64_t time;
	uint64_t twin;
};

/* One direction of a request, as one socket saw it. */
struct xt_burst {
	struct xt_sock_event_id first;
	struct xt_sock_event_id last;
	uint64_t count;
	uint64_t bytes;
};

/* It has no padding, since the link table stores it. */
struct xt_request_timing {
	uint64_t start_time; /* when its first send began; at a server, when it arrived */
	uint64_t cycles;     /* to the end of its reply; or for how long none was seen */
	struct xt_burst request;
	struct xt_burst reply;
	uint32_t doubts; /* a bit for each */
	uint32_t is_at_server;
};

struct xt_ranked_request {
	struct xt_request_timing timing;
	struct xt_sock_event first; /* of the request */
	struct xt_sock_event last;  /* of the reply, if it has one */
	uint8_t payload[XT_REQUEST_PAYLOAD_BYTES];
	size_t payload_len;
};

/* The longest is first. */
struct xt_request_ranking {
	uint64_t total;
	size_t count;
	struct xt_ranked_request *list;
};

/* Count it, and keep it if it is among the @max longest. */
void xt_request_ranking_add(struct xt_request_ranking *ranking, size_t max,
			    const struct xt_request_timing *request);

/* Fill in the events and the payloads of those that were kept. */
int xt_request_ranking_fetch(struct xt_request_ranking *ranking, struct xt_cursor *cursor,
			     struct xt_error *err);

/* Read an event again. If @ranked is not NULL, it gets the start of the payload. */
int xt_sock_event_fetch(struct xt_cursor *cursor, struct xt_sock_event_id id,
			struct xt_sock_event *sock, struct xt_ranked_request *ranked,
			struct xt_error *err);
