/*
 * Requests: what a client sent on a socket, paired with what it received next
 *
 * No protocol is parsed. A request is a run of sends, and its reply is the run of receives that
 * follows. Both ends of that time are on one node's clock, so it needs no link and has no clock
 * error. A server's socket is timed in the same way, but only where its client is not recorded.
 *
 * The order of calls proves a pairing only while the two ends take turns. Wherever they may not
 * have, the request has a doubt. docs/flows.md has the rules.
 */
#pragma once

#include "dom0/analysis/flows/traffic.h"
#include "dom0/analysis/histogram.h"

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
	uint32_t twin;
};

/* One direction of a request, as one socket saw it. */
struct xt_burst {
	struct xt_sock_event_id first;
	struct xt_sock_event_id last;
	uint64_t count;
	uint64_t bytes;
};

struct xt_request {
	uint64_t start_time; /* when its first send began; at a server, when it arrived */
	uint64_t cycles;     /* to the end of its reply; or for how long none was seen */
	struct xt_burst request;
	struct xt_burst reply;
	uint8_t doubts; /* a bit for each */
	bool is_at_server;
};

struct xt_ranked_request {
	struct xt_request timing;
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

/* Fill in the first three, and zero the rest. It counts the requests with a chosen event. */
struct xt_requests {
	size_t max_ranked;
	/* If this is set, it chooses events in place of the cursor. */
	bool (*chooses)(const void *context, const struct xt_sock_event *sock);
	const void *context;

	struct xt_request_ranking answered;
	struct xt_request_ranking sure; /* those of them that have no doubt; only one is ranked */
	struct xt_request_ranking unanswered;
	struct xtp_histogram responses;
	uint64_t broken;   /* requests whose reply began among lost events */
	uint64_t given_up; /* requests that were let go for room while they waited */

	struct xt_pairing *pairing;
	struct xt_arena arena;
	bool oom;
};

/* Begin, add each event in order, and finish. Release @requests whatever these return. */
int xt_requests_begin(struct xt_requests *requests, struct xt_cursor *cursor, struct xt_error *err);
void xt_requests_add(struct xt_requests *requests, const struct xt_flow_event *event);
int xt_requests_finish(struct xt_requests *requests, struct xt_error *err);
void xt_requests_release(struct xt_requests *requests);

/* All three steps, for the events in @range. */
int xt_requests_gather(struct xt_requests *requests, struct xt_cursor *cursor,
		       struct xt_range range, struct xt_error *err);

/* Read an event again. If @ranked is not NULL, it gets the start of the payload. */
int xt_sock_event_fetch(struct xt_cursor *cursor, struct xt_sock_event_id id,
			struct xt_sock_event *sock, struct xt_ranked_request *ranked,
			struct xt_error *err);
