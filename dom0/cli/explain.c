/* `xentrail explain`: where the time of one request or one message went. */
#include "dom0/cli/commands.h"
#include "dom0/cli/flow_query.h"
#include "dom0/render/explanation.h"
#include "dom0/render/round_trip.h"

struct arguments {
	struct xt_flow_query query;
	bool wants_request;
	bool wants_message;
};

static int follow_message(struct xt_answer *answer, struct xt_link_table *links,
			  const struct xt_message *message, struct xt_error *err)
{
	const struct xt_cursor *cursor = xt_link_table_borrow_cursor(links);
	const struct xt_link link = xt_message_borrow_link(message);
	struct xt_message_path path = { 0 };
	struct xt_lead_up lead_up = { 0 };

	int result = xt_path_trace(cursor->trace, cursor->schemas, &link, &path, err)
			     ?: xt_lead_up_trace(links, link.send, &lead_up, err);
	if (result == 0)
		xt_render_explanation(
			answer, &(struct xt_explanation){ cursor->trace, &link, &path, &lead_up });
	xt_path_release(&path);
	xt_path_release(&lead_up.path);
	return result;
}

static int explain_message(struct xt_answer *answer, struct xt_flow_query *query,
			   struct xt_cursor *cursor, struct xt_error *err)
{
	struct xt_message message;

	int result = xt_flow_query_find_message(query, cursor, &message, answer, err);
	if (result)
		return result == XT_FLOW_QUERY_HAS_LISTED ? 0 : result;
	return follow_message(answer, query->links, &message, err);
}

static int explain_slowest_message(struct xt_answer *answer, struct xt_link_table *links,
				   struct xt_error *err)
{
	struct xt_message message;

	return xt_find_slowest(links, &message, err)
		       ?: follow_message(answer, links, &message, err);
}

static bool is_same_event(const void *wanted, const struct xt_sock_event *sock)
{
	return xt_sock_event_compare(wanted, sock) == 0;
}

static int follow_slowest(struct xt_answer *answer, struct xt_flow_query *query,
			  struct xt_cursor *cursor, const struct xt_requests *requests,
			  struct xt_error *err)
{
	struct xt_round_trip trip = { 0 };

	int result = xt_round_trip_trace(&trip, requests->answered.list, query->links, err);
	if (result == 0)
		xt_render_round_trip(answer, cursor->trace, &trip, requests);
	xt_round_trip_release(&trip);
	return result;
}

static int explain_request(struct xt_answer *answer, struct arguments *arguments,
			   struct xt_cursor *cursor, struct xt_error *err)
{
	struct xt_flow_query *query = &arguments->query;
	struct xt_requests requests = { .max_ranked = 1 };
	struct xt_peers place;

	if (*query->selector.event.node || query->selector.process || query->at.is_given) {
		int found = xt_flow_query_find(query, cursor, &place, answer, err);

		if (found)
			return found == XT_FLOW_QUERY_HAS_LISTED ? 0 : found;
		requests.chooses = is_same_event;
		requests.context = &place.own;
	}

	if (!query->links &&
	    (xt_require_traffic(cursor, err) || xt_link_table_open(cursor, &query->links, err)))
		return -EIO;

	int result = xt_link_table_find_requests(query->links, &requests, err);
	xt_explain_request_limit(cursor->trace, &requests);
	if (result == 0 && requests.answered.count) {
		result = follow_slowest(answer, query, cursor, &requests, err);
	} else if (result == 0 && arguments->wants_request) {
		result = XT_FAIL(
			err, ENOENT, "no-requests", "%s; `xentrail flows` lists the requests",
			requests.unanswered.count ? "what was sent there has no reply in the trace"
						  : "no request with a reply is there");
	} else if (result == 0) {
		result = explain_slowest_message(answer, query->links, err);
		if (requests.unanswered.count)
			xt_note(&cursor->trace->options.capture.notes, "no-reply",
				"no request has a reply in the trace, so only a message can be explained; `xentrail flows` lists what was not answered");
	}
	xt_requests_release(&requests);
	return result;
}

static int explain(struct xt_answer *answer, struct arguments *arguments, struct xt_cursor *cursor,
		   struct xt_error *err)
{
	struct xt_flow_query *query = &arguments->query;

	if (!arguments->wants_request)
		return arguments->wants_message || xt_flow_query_names_place(query)
			       ? explain_message(answer, query, cursor, err)
			       : explain_request(answer, arguments, cursor, err);
	if (arguments->wants_message || *query->other.node)
		return XT_FAIL_USAGE(err, "--request goes with neither --message nor --other");
	query->command = "xentrail explain --request";
	return explain_request(answer, arguments, cursor, err);
}

static int read_trace(void *context, struct xt_cursor *cursor, struct xt_error *err)
{
	struct xt_answer *answer = xt_reading_begin_answer(context, false);
	struct xt_flow_query *query = context;

	int result = explain(answer, context, cursor, err);
	xt_link_table_close(query->links);
	return xt_reading_print(context, answer, result, err);
}

int xt_command_explain(int argc, char **argv, struct xt_console *console)
{
	static const struct xt_syntax syntax = {
		.command = "xentrail explain",
		.operands = "RECORDING...",
		.about =
			"Say where the slowest request's time went, there and back; or if a place is named,\n"
			"or nothing has a reply, where one message's time went.",
		.examples = "xentrail explain out\n"
			    "xentrail explain --process db:nginx out",
		.manual = "xentrail-explain(1)",
	};
	struct arguments arguments = { .query = { .reading.console = console,
						  .command = syntax.command,
						  .selector.wanted = XT_WANTS_EITHER } };
	struct xt_option options[XT_MAX_OPTIONS] = {
		{ 0, "request", NULL,
		  "take the request at that place, or the slowest\nthat passes --filter",
		  .flag = &arguments.wants_request },
		{ 0, "message", NULL, "with no place, take the slowest message",
		  .flag = &arguments.wants_message },
	};

	xt_flow_query_add_options(options, &arguments.query);
	return xt_reading_main(&arguments.query.reading, &syntax, options, argc, argv, read_trace);
}
