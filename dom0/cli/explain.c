/* `xentrail explain`: where one message's time went. */
#include "dom0/cli/commands.h"
#include "dom0/cli/flow_query.h"
#include "dom0/render/explanation.h"

static int explain(struct xt_answer *answer, struct xt_flow_query *query, struct xt_cursor *cursor,
		   struct xt_error *err)
{
	struct xt_message message;

	int result = xt_flow_query_find_message(query, cursor, &message, answer, err);
	if (result)
		return result == XT_FLOW_QUERY_HAS_LISTED ? 0 : result;

	const struct xt_link link = xt_message_borrow_link(&message);
	struct xt_message_path path = { 0 };
	struct xt_lead_up lead_up = { 0 };
	result = xt_path_trace(cursor->trace, cursor->schemas, &link, &path, err)
			 ?: xt_lead_up_trace(query->links, link.send, &lead_up, err);
	if (result == 0)
		xt_render_explanation(
			answer, &(struct xt_explanation){ cursor->trace, &link, &path, &lead_up });
	xt_path_release(&path);
	xt_path_release(&lead_up.path);
	return result;
}

static int read_trace(void *context, struct xt_cursor *cursor, struct xt_error *err)
{
	struct xt_answer *answer = xt_reading_begin_answer(context, false);
	struct xt_flow_query *query = context;

	int result = explain(answer, query, cursor, err);
	xt_link_table_close(query->links);
	return xt_reading_print(context, answer, result, err);
}

int xt_command_explain(int argc, char **argv, struct xt_console *console)
{
	static const struct xt_syntax syntax = {
		.command = "xentrail explain",
		.operands = "RECORDING...",
		.about =
			"Say where one message's time went, from the start of its send to its receive.\n"
			"If no place is named, it is the slowest message.",
		.examples = "xentrail explain out\n"
			    "xentrail explain --process db:nginx out",
		.manual = "xentrail-explain(1)",
	};
	struct xt_flow_query query = { .reading.console = console,
				       .command = syntax.command,
				       .selector.wanted = XT_WANTS_EITHER };
	struct xt_option options[XT_MAX_OPTIONS] = { 0 };

	xt_flow_query_add_options(options, &query);
	return xt_reading_main(&query.reading, &syntax, options, argc, argv, read_trace);
}
