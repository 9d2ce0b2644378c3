/* `xentrail sender` and `xentrail receiver`: from one end of a message to the other. */
#include <stdio.h>
#include <stdlib.h>

#include "dom0/cli/commands.h"
#include "dom0/cli/flow_query.h"
#include "dom0/export/event_context.h"

enum {
	MAX_STEPS = 32,
	DEFAULT_CONTEXT = 3,
};

struct request {
	struct xt_flow_query query;
	bool follows;
	uint64_t context;
	struct xt_peers *steps;
	size_t step_count;
	bool is_cut_short;
};

/* Several other ends lead the same way if one thread made them, and none is in doubt. */
static bool leads_one_way(const struct xt_peers *step)
{
	for (size_t i = 1; i < step->count; i++) {
		const struct xt_sock_event *first = xt_peers_borrow(step, 0);
		const struct xt_sock_event *other = xt_peers_borrow(step, i);

		if (other->run != first->run || other->tid != first->tid ||
		    step->list[i].message.is_inferred)
			return false;
	}
	return step->count && !step->list->is_rival;
}

static bool has_used_socket(const struct request *request, const struct xt_sock_event *end)
{
	for (size_t i = 0; i < request->step_count; i++) {
		const struct xt_sock_event *own = &request->steps[i].own;

		if (own->run == end->run && own->socket == end->socket && own->peer == end->peer &&
		    own->local_port == end->local_port && own->remote_port == end->remote_port)
			return true;
	}
	return false;
}

static int follow(struct request *request, struct xt_cursor *cursor, struct xt_error *err)
{
	static const struct xt_event_name any = { 0 };

	for (struct xt_peers *step = request->steps; leads_one_way(step); step++) {
		struct xt_sock_event next;

		if (xt_find_next_step(xt_peers_borrow(step, 0), cursor, &next, err))
			return -EIO;
		/* A socket that the walk has used already leads to an earlier request. */
		if (!next.serial || has_used_socket(request, &next))
			return 0;
		request->is_cut_short = request->step_count == MAX_STEPS;
		if (request->is_cut_short)
			return 0;
		if (xt_peers_find(step + 1, &next, &any, cursor, err))
			return -EIO;
		request->step_count++;
	}
	return 0;
}

static int find_steps(struct xt_answer *answer, struct request *request, struct xt_cursor *cursor,
		      struct xt_error *err)
{
	int result = xt_flow_query_find(&request->query, cursor, request->steps, answer, err);

	if (result)
		return result == XT_FLOW_QUERY_HAS_LISTED ? 0 : result;
	request->step_count = 1;
	if (request->follows && follow(request, cursor, err))
		return -EIO;
	if (request->is_cut_short)
		xt_note(&cursor->trace->options.capture.notes, "limit",
			"--follow ends after %d steps; begin again at the last to go on",
			MAX_STEPS);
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
	request->steps = calloc(MAX_STEPS, sizeof(*request->steps));

	int result =
		request->steps ? find_steps(answer, request, cursor, err) : XT_FAIL_MEMORY(err);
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
