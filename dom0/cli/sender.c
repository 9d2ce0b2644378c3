/* `xentrail sender` and `xentrail receiver`: from one end of a message to the other. */
#include <stdio.h>
#include <stdlib.h>

#include "dom0/cli/commands.h"
#include "dom0/cli/flow_query.h"
#include "dom0/export/event_context.h"

enum {
	DEFAULT_CONTEXT = 3,
};

struct request {
	struct xt_flow_query query;
	bool follows;
	uint64_t context;
	struct xt_peers *steps;
	size_t step_count;
};

static int find_steps(struct xt_answer *answer, struct request *request, struct xt_cursor *cursor,
		      struct xt_error *err)
{
	int result = xt_flow_query_find(&request->query, cursor, request->steps, answer, err);

	if (result)
		return result == XT_FLOW_QUERY_HAS_LISTED ? 0 : result;
	request->step_count = 1;
	if (request->follows &&
	    xt_peers_follow(request->steps, &request->step_count, request->query.links, err))
		return -EIO;
	return xt_render_steps(answer, xt_flow_query_command(&request->query, cursor),
			       request->steps, request->step_count, request->context, err);
}

static int read_trace(void *context, struct xt_cursor *cursor, struct xt_error *err)
{
	struct xt_answer *answer = xt_reading_begin_answer(context, false);
	struct request *request = context;
	char command[32];

	snprintf(command, sizeof(command), "%s%s", request->query.command,
		 request->follows ? " --follow" : "");
	request->query.command = command;
	request->steps = calloc(XT_MAX_STEPS, sizeof(*request->steps));

	int result =
		request->steps ? find_steps(answer, request, cursor, err) : XT_FAIL_MEMORY(err);
	xt_link_table_close(request->query.links);
	free(request->steps);
	request->query.command = NULL;
	return xt_reading_print(context, answer, result, err);
}

static int run(const struct xt_syntax *syntax, enum xt_wanted wanted, int argc, char **argv,
	       struct xt_console *console)
{
	struct request request = { { { console }, syntax->command, { wanted } },
				   .context = DEFAULT_CONTEXT };
	struct xt_option options[XT_MAX_OPTIONS] = { 0 };
	const struct xt_option own[] = {
		{ 0, "follow", NULL, "go on through all tiers", .flag = &request.follows },
		{ 0, "context", "N", "show N events on each side of it (3)",
		  .count = &request.context, .max = XT_MAX_CONTEXT,
		  .refusal = "at most 1000; `xentrail dump` shows more", .refusal_tag = "limit" },
		{ 0 },
	};

	_Static_assert(XT_MAX_CONTEXT == 1000, "the refusal states the limit");
	xt_flow_query_add_options(options, &request.query);
	xt_options_add(options, own);
	return xt_reading_main(&request.query.reading, syntax, options, argc, argv, read_trace);
}

int xt_command_sender(int argc, char **argv, struct xt_console *console)
{
	static const struct xt_syntax syntax = {
		.command = "xentrail sender",
		.operands = "RECORDING...",
		.about =
			"Show where the bytes of a receive were sent, with the stack and the events around it.\n"
			"A process, or any other event, means its most recent receive.",
		.examples = "xentrail sender --process db:nginx talk",
		.manual = "xentrail-flows(1)",
	};

	return run(&syntax, XT_WANTS_RECEIVE, argc, argv, console);
}

int xt_command_receiver(int argc, char **argv, struct xt_console *console)
{
	static const struct xt_syntax syntax = {
		.command = "xentrail receiver",
		.operands = "RECORDING...",
		.about =
			"Show where the bytes of a send were received, with the stack and the events around it.\n"
			"A process, or any other event, means its most recent send.",
		.examples = "xentrail receiver --follow --process db:nginx talk",
		.manual = "xentrail-flows(1)",
	};

	return run(&syntax, XT_WANTS_SEND, argc, argv, console);
}
