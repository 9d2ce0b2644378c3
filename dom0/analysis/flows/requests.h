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

#include "dom0/analysis/flows/request_ranking.h"
#include "dom0/analysis/histogram.h"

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

	struct xt_request_pairing *pairing;
	struct xt_arena arena;
	bool oom;
};

/* Begin, add each event in order, and finish. Release @requests whatever these return. */
int xt_requests_begin(struct xt_requests *requests, struct xt_cursor *cursor, struct xt_error *err);
void xt_requests_add(struct xt_requests *requests, const struct xt_flow_event *flow);
int xt_requests_finish(struct xt_requests *requests, struct xt_error *err);
void xt_requests_release(struct xt_requests *requests);

/* All three steps, for the events in @range. */
int xt_requests_gather(struct xt_requests *requests, struct xt_cursor *cursor,
		       struct xt_range range, struct xt_error *err);

/* What the link table keeps of a whole trace. A request with no event stands for none. */
struct xt_slowest_requests {
	uint64_t is_known;
	uint64_t given_up;
	struct xt_request_timing answered;
	struct xt_request_timing sure;
	struct xt_request_timing unanswered;
};

struct xt_slowest_requests xt_requests_save(const struct xt_requests *requests);

/* In place of gathering. Each ranking gets only its first, and the totals are not known. */
int xt_requests_restore(struct xt_requests *requests, const struct xt_slowest_requests *saved,
			struct xt_cursor *cursor, struct xt_error *err);
