#include "dom0/render/requests.h"

#include "formats/base/text.h"

enum {
	PAYLOAD_BYTES_IN_ROW = 32,
};

static const struct {
	const char *tag;
	const char *text;
} doubts[XT_DOUBTS] = {
	[XT_DOUBT_LOST] = { "lost-events",
			    "Its node lost events meanwhile, so this may be another request's reply, or only part of one." },
	[XT_DOUBT_PIPELINED] = { "pipelined",
				 "More was sent before all earlier sends had a reply, as with pipelining, so the reply may be another request's." },
	[XT_DOUBT_STREAM] = { "stream",
			      "The reply came over more than a second, so its end may be a stream or data that was not asked for." },
	[XT_DOUBT_ROLES] = { "roles",
			     "The addresses do not say which end is the server. If it is the other one, this is idle time." },
	[XT_DOUBT_DATAGRAM] = { "datagram",
				"Datagrams can be dropped or reordered, so only their order pairs these." },
};

void xt_request_list_doubts(const struct xt_request_timing *request, const struct xt_notes *notes)
{
	for (size_t i = 0; i < XT_DOUBTS; i++) {
		if (request->doubts >> i & 1)
			xt_note(notes, doubts[i].tag, "%s", doubts[i].text);
	}
}

struct xt_sock_event_text xt_format_party(const struct xt_trace *trace,
					  const struct xt_ranked_request *request, bool is_server)
{
	return is_server == request->timing.is_at_server
		       ? xt_format_process(trace, &request->first)
		       : xt_format_address(&request->first, false);
}

void xt_show_request_payload(struct xt_answer *part, const char *label,
			     const struct xt_ranked_request *request, size_t max_bytes)
{
	size_t len = xt_min(request->payload_len, max_bytes);
	struct xt_buffer quoted = { 0 };

	if (len)
		xt_text_quote(&quoted, (const char *)request->payload, len, XT_TEXT_FOR_TERMINAL);
	xt_answer_show(part, label, "%s%s", xt_buffer_borrow_text(&quoted),
		       len && len < request->timing.request.bytes ? "..." : "");
	xt_answer_release_buffer(part, &quoted);
}

static uint64_t time_first_reply(const struct xt_request_timing *request)
{
	return request->reply.first.time - request->start_time;
}

void xt_render_request(struct xt_answer *object, const struct xt_trace *trace,
		       const struct xt_ranked_request *request)
{
	const struct xt_request_timing *timing = &request->timing;
	struct xt_buffer payload = { 0 };

	xt_answer_set(object, timing->reply.count ? "response_ns" : "silent_ns",
		      xt_cycles_as_ns(trace, timing->cycles));
	xt_answer_set(object, "start_ns", xt_cycles_as_ns(trace, timing->start_time));
	xt_answer_set(object, "timed_at", XT_AS_TEXT(timing->is_at_server ? "server" : "client"));
	xt_render_sock_event(object, "request", trace, &request->first);
	xt_answer_set(object, "request_bytes", XT_AS_BYTES(timing->request.bytes));
	if (timing->reply.count) {
		xt_render_sock_event(object, "reply", trace, &request->last);
		xt_answer_set(object, "reply_bytes", XT_AS_BYTES(timing->reply.bytes));
		xt_answer_set(object, "first_reply_ns",
			      xt_cycles_as_ns(trace, time_first_reply(timing)));
	}
	xt_text_escape(&payload, (const char *)request->payload, request->payload_len,
		       XT_TEXT_FOR_TERMINAL);
	xt_answer_set(object, "payload_text",
		      XT_AS_TEXT(request->payload_len ? xt_buffer_borrow_text(&payload) : NULL));
	xt_answer_release_buffer(object, &payload);
	xt_answer_set(object, "inferred", XT_AS_BOOL(timing->doubts != 0));

	struct xt_answer *list = xt_answer_add_list(object, "doubts");
	for (size_t i = 0; i < XT_DOUBTS; i++) {
		if (timing->doubts >> i & 1)
			xt_answer_set(list, NULL, XT_AS_TEXT(doubts[i].tag));
	}
}

static void show_row(struct xt_answer *row, const struct xt_trace *trace,
		     const struct xt_ranked_request *request)
{
	const struct xt_request_timing *timing = &request->timing;
	const char *separator = "guess: ";

	xt_answer_show(row, NULL, "%s", xt_format_cycles(timing->cycles, trace->cpu_khz).text);
	if (timing->reply.count)
		xt_answer_show(row, NULL, "%s",
			       xt_format_cycles(time_first_reply(timing), trace->cpu_khz).text);
	xt_answer_show(row, NULL, "%s", xt_format_party(trace, request, false).text);
	xt_answer_show(row, NULL, "%s", xt_format_party(trace, request, true).text);
	xt_answer_show(row, NULL, "%s", xt_sock_event_name(trace, &request->first).text);
	xt_answer_show(row, NULL, "%s", "");
	for (size_t i = 0; i < XT_DOUBTS; i++) {
		if (timing->doubts >> i & 1) {
			xt_answer_append(row, "%s%s", separator, doubts[i].tag);
			separator = ", ";
		}
	}
	xt_show_request_payload(row, NULL, request, PAYLOAD_BYTES_IN_ROW);
}

static void add_table(struct xt_answer *answer, const char *key, const char *title,
		      const char *headings, const struct xt_trace *trace,
		      const struct xt_request_ranking *ranking)
{
	if (ranking->count) {
		xt_answer_blank_line(answer);
		xt_answer_line(answer, "%s", title);
	}

	struct xt_answer *table =
		xt_answer_add_table(answer, key, ranking->count ? headings : NULL);
	XT_EACH (request, ranking->list, ranking->count) {
		struct xt_answer *row = xt_answer_add_row(table);

		xt_render_request(row, trace, request);
		show_row(row, trace, request);
	}
}

void xt_render_request_tables(struct xt_answer *answer, const struct xt_trace *trace,
			      const struct xt_requests *requests)
{
	add_table(answer, "slowest_requests",
		  "The slowest requests; `xentrail explain --request --event` takes one",
		  ">RESPONSE >FIRST-REPLY CLIENT SERVER REQUEST < <", trace, &requests->answered);
	add_table(answer, "unanswered_requests",
		  "Sent with no reply in the trace; some may have needed none",
		  ">SILENCE CLIENT SERVER REQUEST < <", trace, &requests->unanswered);
}

static void show_responses(struct xt_answer *answer, const struct xt_trace *trace,
			   const struct xt_requests *requests, uint64_t median, uint64_t p99)
{
	const struct xt_request_timing *worst = &requests->answered.list->timing;
	const struct xt_ranked_request *sure = requests->sure.list;
	uint32_t khz = trace->cpu_khz;

	xt_answer_show(answer, "Response", "median %s, 99%% %s, worst %s%s",
		       xt_format_cycles(median, khz).text, xt_format_cycles(p99, khz).text,
		       xt_format_cycles(worst->cycles, khz).text,
		       worst->doubts ? ", which is a guess" : "");
	if (worst->doubts && requests->sure.count)
		xt_answer_append(answer, "; the worst that is not is %s, at %s",
				 xt_format_cycles(sure->timing.cycles, khz).text,
				 xt_sock_event_name(trace, &sure->first).text);
}

void xt_render_request_totals(struct xt_answer *answer, const struct xt_trace *trace,
			      const struct xt_requests *requests)
{
	uint64_t median = xt_histogram_percentile(&requests->responses, 50);
	uint64_t p99 = xt_histogram_percentile(&requests->responses, 99);
	uint64_t count = requests->answered.total;
	uint64_t guessed = count - requests->sure.total;
	uint64_t unpaired = requests->broken + requests->given_up;
	struct xt_answer *totals = xt_answer_add_object(answer, "requests");

	xt_answer_put(totals, "answered", "Requests", XT_AS_COUNT(count));
	xt_answer_append(totals, " with a reply, %s of them by a guess; %s with none",
			 xt_format_count(guessed).text,
			 xt_format_count(requests->unanswered.total).text);
	if (unpaired)
		xt_answer_append(totals, "; %s could not be paired",
				 xt_format_count(unpaired).text);
	xt_answer_set(totals, "inferred", XT_AS_COUNT(guessed));
	xt_answer_set(totals, "unanswered", XT_AS_COUNT(requests->unanswered.total));
	xt_answer_set(totals, "unpaired", XT_AS_COUNT(unpaired));
	xt_answer_set(totals, "median_response_ns",
		      XT_IF_KNOWN(count, xt_cycles_as_ns(trace, median)));
	xt_answer_set(totals, "p99_response_ns", XT_IF_KNOWN(count, xt_cycles_as_ns(trace, p99)));
	if (count)
		show_responses(totals, trace, requests, median, p99);
}

void xt_explain_request_limit(const struct xt_trace *trace, const struct xt_requests *requests)
{
	if (requests->given_up)
		xt_note(&trace->options.capture.notes, "request-limit",
			"%s requests were let go while they waited, to make room, and the slowest may be among them; record fewer sockets, with --port or --process",
			xt_format_count(requests->given_up).text);
}
