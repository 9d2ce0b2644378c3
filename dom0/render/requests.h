/* Requests as `flows` lists them, and as `explain` names them. */
#pragma once

#include "dom0/analysis/flows/requests.h"
#include "dom0/render/sock_events.h"

/* Set a request's keys. Text has nothing of it. */
void xt_render_request(struct xt_answer *object, const struct xt_trace *trace,
		       const struct xt_ranked_request *request);

/* Its client or its server: the process if that end timed it, and otherwise the address. */
struct xt_sock_event_text xt_format_party(const struct xt_trace *trace,
					  const struct xt_ranked_request *request, bool is_server);

/* Show at most @max_bytes of its payload in quotes, under @label. */
void xt_show_request_payload(struct xt_answer *part, const char *label,
			     const struct xt_ranked_request *request, size_t max_bytes);

/* Deliver a note for each reason why its pairing is a guess. */
void xt_request_list_doubts(const struct xt_request_timing *request, const struct xt_notes *notes);

void xt_render_request_totals(struct xt_answer *answer, const struct xt_trace *trace,
			      const struct xt_requests *requests);
void xt_render_request_tables(struct xt_answer *answer, const struct xt_trace *trace,
			      const struct xt_requests *requests);

/* Tell the trace's notes of the requests that were let go. */
void xt_explain_request_limit(const struct xt_trace *trace, const struct xt_requests *requests);
