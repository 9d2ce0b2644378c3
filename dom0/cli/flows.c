/* `xentrail flows`: who talked to whom, how much and how fast; or every message. */
#include "dom0/render/flows.h"
#include "dom0/cli/commands.h"
#include "dom0/cli/reading.h"
#include "dom0/render/requests.h"

enum {
	DEFAULT_TOP = 10,
};

struct request {
	struct xt_reading reading;
	uint64_t top;
	bool lists_messages;
};

static int print_totals(struct xt_reading *reading, struct xt_cursor *cursor, size_t top,
			struct xt_error *err)
{
	struct xt_requests requests = { xt_min(top, XT_MAX_RANKED_REQUESTS) };
	struct xt_totals totals = { xt_min(top, XT_TOTALS_MAX_EXTREMES), &requests };
	struct xt_answer *answer = xt_reading_begin_answer(reading, false);

	int result = xt_totals_gather(&totals, cursor, err)
			     ?: xt_render_flows(answer, cursor, &totals, top, err);
	result = xt_reading_print(reading, answer, result, err);
	if (result == 0) {
		xt_explain_full_totals(cursor->trace, &totals);
		xt_explain_request_limit(cursor->trace, &requests);
		xt_explain_early_receives(cursor->trace, &totals);
	}
	xt_totals_release(&totals);
	xt_requests_release(&requests);
	return result;
}

static int read_trace(void *context, struct xt_cursor *cursor, struct xt_error *err)
{
	struct request *request = context;
	enum xt_form form = request->reading.as_json ? XT_FORM_JSON_LINE : XT_FORM_TEXT;

	if (xt_require_traffic(cursor, err))
		return -EIO;
	if (request->lists_messages)
		xt_reading_begin_streaming(context);
	if (request->lists_messages ? xt_print_messages(cursor, form, err)
				    : print_totals(context, cursor, request->top ?: SIZE_MAX, err))
		return -EIO;
	xt_trace_explain_node_losses(cursor->trace);
	return 0;
}

int xt_command_flows(int argc, char **argv, struct xt_console *console)
{
	static const struct xt_syntax syntax = {
		.command = "xentrail flows",
		.operands = "RECORDING...",
		.about =
			"List the processes and connections of a recording made with --sockets, with their\n"
			"bytes and latency, and the slowest requests and messages.\n"
			"A RECORDING may be a folder of several.",
		.examples = "xentrail flows talk",
		.manual = "xentrail-flows(1)",
	};
	struct request request = { .reading.console = console, .top = DEFAULT_TOP };
	struct xt_option options[XT_MAX_OPTIONS] = {
		{ 0, "top", "N", "show N rows of each table (10; 0 for all)",
		  .count = &request.top },
		{ 0, "messages", NULL,
		  "instead, a line for each message, and for each\nend that has bytes with no link",
		  .flag = &request.lists_messages },
		{ 0, "json", NULL, "print JSON", .flag = &request.reading.as_json },
	};

	return xt_reading_main(&request.reading, &syntax, options, argc, argv, read_trace);
}
