#include "dom0/render/round_trip.h"

#include "dom0/render/explanation.h"

static const char *const leg_tags[XT_LEG_KINDS] = {
	[XT_LEG_SENDING] = "sending",	[XT_LEG_REQUEST] = "request", [XT_LEG_SERVER] = "server",
	[XT_LEG_REPLYING] = "replying", [XT_LEG_REPLY] = "reply",     [XT_LEG_AWAY] = "away",
	[XT_LEG_UNREAD] = "unread",
};

static int64_t time_leg(const struct xt_leg *leg)
{
	const struct xt_link link = xt_message_borrow_link(&leg->message);

	return xt_link_latency(&link);
}

static const struct xt_leg *find_longest(const struct xt_round_trip *trip)
{
	const struct xt_leg *longest = NULL;

	XT_EACH (leg, trip->legs, trip->leg_count) {
		if (!longest || time_leg(leg) > time_leg(longest))
			longest = leg;
	}
	return longest;
}

static void add_leg_verdict(struct xt_buffer *out, const struct xt_trace *trace,
			    const struct xt_round_trip *trip, const struct xt_leg *leg)
{
	const struct xt_link link = xt_message_borrow_link(&leg->message);
	const struct xt_explanation given = { trace, &link, &leg->path };
	struct xt_sock_event_text who = xt_format_process(trace, link.send);

	xt_buffer_printf(out, ", and %s ", xt_format_latency(trace, time_leg(leg)).text);
	if (xt_leg_is_message(leg)) {
		xt_buffer_printf(out, "of that was on the way %s. ",
				 leg->kind == XT_LEG_REQUEST ? "there" : "back");
		xt_format_message_verdict(out, &given);
		return;
	}
	if (leg->kind == XT_LEG_SERVER)
		xt_buffer_printf(out, "of that was in %s, between reading it and replying.",
				 who.text);
	else if (leg->kind == XT_LEG_UNREAD)
		xt_buffer_printf(out, "of that passed before %s read what lay in its socket.",
				 who.text);
	else if (leg->kind == XT_LEG_AWAY)
		xt_buffer_printf(out,
				 "of that was at %s or on the way; the trace does not show which.",
				 xt_format_party(trace, trip->request, true).text);
	else
		xt_buffer_printf(
			out,
			"of that passed between the first and the last of the %s; either end may have set that pace.",
			leg->kind == XT_LEG_SENDING ? "request" : "reply");
	if (leg->kind == XT_LEG_SERVER || leg->kind == XT_LEG_UNREAD)
		xt_format_stay_verdict(out, &given);
}

static void add_verdict(struct xt_answer *answer, const struct xt_trace *trace,
			const struct xt_round_trip *trip)
{
	const struct xt_request_timing *timing = &trip->request->timing;
	const struct xt_leg *longest = find_longest(trip);
	struct xt_buffer verdict = { 0 };

	xt_buffer_printf(&verdict, "%s took %s%s",
			 timing->doubts ? "If the reply is its own, which is a guess, the request"
					: "The request",
			 xt_format_cycles(timing->cycles, trace->cpu_khz).text,
			 timing->is_at_server ? " at the server" : "");
	if (longest)
		add_leg_verdict(&verdict, trace, trip, longest);
	else
		xt_buffer_printf(&verdict, ".");
	xt_answer_line(answer, "%s", xt_buffer_borrow_text(&verdict));
	xt_answer_set(answer, "verdict", XT_AS_TEXT(xt_buffer_borrow_text(&verdict)));
	xt_answer_release_buffer(answer, &verdict);
}

static void add_onward(struct xt_answer *answer, const struct xt_trace *trace,
		       const struct xt_request_ranking *onward)
{
	const struct xt_ranked_request *request = onward->list;

	if (!onward->count) {
		xt_answer_set(answer, "onward", XT_AS_NULL);
		return;
	}
	xt_render_request(xt_answer_add_object(answer, "onward"), trace, request);
	xt_answer_line(
		answer,
		"Meanwhile %s waited %s for %s, perhaps on its behalf; `--request --event %s` follows that.",
		xt_format_party(trace, request, false).text,
		xt_format_cycles(request->timing.cycles, trace->cpu_khz).text,
		xt_format_party(trace, request, true).text,
		xt_sock_event_name(trace, &request->first).text);
}

static void add_legs(struct xt_answer *answer, const struct xt_trace *trace,
		     const struct xt_round_trip *trip)
{
	struct xt_answer *legs = xt_answer_add_list(answer, "legs");
	struct xt_answer *table =
		xt_answer_add_table(answer, "parts", ">TIME >SHARE LEG WHERE PART");
	struct xt_explanation given = { trace, .whole = (int64_t)trip->request->timing.cycles };
	bool has_estimates = false;

	XT_EACH (leg, trip->legs, trip->leg_count) {
		const struct xt_link link = xt_message_borrow_link(&leg->message);
		struct xt_answer *object = xt_answer_add_object(legs, NULL);
		int64_t after = (int64_t)((uint64_t)given.before + time_leg(leg));

		given.link = &link;
		given.path = &leg->path;
		xt_answer_set(object, "leg", XT_AS_TEXT(leg_tags[leg->kind]));
		xt_answer_set(object, "duration_ns",
			      XT_AS_NS((uint64_t)xt_latency_to_ns(trace, after) -
				       xt_latency_to_ns(trace, given.before)));
		if (xt_leg_is_message(leg))
			xt_render_message(object, trace, &link);
		XT_EACH (part, leg->path.parts, leg->path.part_count) {
			struct xt_answer *row = xt_answer_add_row(table);

			xt_answer_put(row, "leg", "LEG", XT_AS_TEXT(leg_tags[leg->kind]));
			xt_render_part(row, &given, part);
			has_estimates |= part->is_estimated;
		}
		given.before = after;
	}
	if (has_estimates)
		xt_answer_line(table, "~ Only runstates say where the message then was.");
}

static void add_cautions(struct xt_answer *answer, const struct xt_trace *trace,
			 const struct xt_round_trip *trip, const struct xt_requests *requests)
{
	const struct xt_request_timing *timing = &trip->request->timing;
	const struct xt_ranked_request *sure = requests->sure.list;
	const struct xt_ranked_request *silent = requests->unanswered.list;
	const struct xt_leg *longest = find_longest(trip);
	struct xt_caution_list cautions = { xt_answer_add_list(answer, "cautions") };
	const struct xt_notes notes = { xt_caution_list_add, &cautions };

	xt_request_list_doubts(timing, &notes);
	if (timing->doubts && requests->sure.count)
		xt_note(&notes, "slowest-sure", "The slowest that is no guess took %s, at %s.",
			xt_format_cycles(sure->timing.cycles, trace->cpu_khz).text,
			xt_sock_event_name(trace, &sure->first).text);
	if (requests->unanswered.count && silent->timing.cycles > timing->cycles)
		xt_note(&notes, "unanswered",
			"What was sent at %s had no reply for %s, which is longer. It may have needed none.",
			xt_sock_event_name(trace, &silent->first).text,
			xt_format_cycles(silent->timing.cycles, trace->cpu_khz).text);
	if (timing->is_at_server)
		xt_note(&notes, "no-client",
			"The client's end is not in the trace, so the way there and back is left out.");
	XT_EACH (leg, trip->legs, trip->leg_count) {
		const struct xt_link link = xt_message_borrow_link(&leg->message);
		const struct xt_explanation given = { trace, &link, &leg->path };

		if (leg->kind == XT_LEG_AWAY)
			xt_note(&notes, "no-server",
				"The server's receive and send are not both in the trace. Record its node too.");
		if (leg == longest && xt_leg_is_message(leg))
			xt_list_link_cautions(&given, &notes);
		if (leg == longest)
			xt_list_path_cautions(&given, &notes);
	}
}

void xt_render_round_trip(struct xt_answer *answer, const struct xt_trace *trace,
			  const struct xt_round_trip *trip, const struct xt_requests *requests)
{
	const struct xt_ranked_request *request = trip->request;

	add_verdict(answer, trace, trip);
	add_onward(answer, trace, &trip->onward.answered);
	xt_answer_blank_line(answer);
	xt_render_request(answer, trace, request);
	xt_show_sock_event(answer, "Request", trace, &request->first);
	if (request->payload_len)
		xt_show_request_payload(answer, "Payload", request, XT_REQUEST_PAYLOAD_BYTES);
	xt_show_sock_event(answer, "Reply", trace, &request->last);
	xt_answer_blank_line(answer);
	add_legs(answer, trace, trip);
	add_cautions(answer, trace, trip, requests);
}
