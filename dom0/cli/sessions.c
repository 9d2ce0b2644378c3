/* `xentrail sessions`: what is being recorded. */
#include "dom0/cli/arguments.h"
#include "dom0/cli/commands.h"
#include "dom0/render/answer.h"
#include "dom0/session/list.h"
#include "formats/base/clock.h"

enum {
	/* A line names this many nodes, and counts the rest. */
	NODES_SHOWN = 3,
};

static int refuse_operand(XT_UNUSED void *unused, const char *text, struct xt_error *err)
{
	return XT_FAIL_USAGE(err, "it lists every session, and takes no \"%s\"", text);
}

static void add_nodes_and_probes(struct xt_answer *row, const struct xt_listed *session)
{
	struct xt_answer *node_list = xt_answer_add_list(row, "nodes");
	struct xt_answer *probe_list = xt_answer_add_list(row, "probes");
	const char *more = session->lists_are_cut ? "+" : "";
	struct xt_buffer names = { 0 };
	struct xt_kv_field field;
	size_t nodes = 0;
	size_t probes = 0;

	for (size_t position = 0; xt_kv_next(&session->entry, &position, &field);) {
		if (strcmp(field.key, "probe") == 0) {
			xt_answer_set(probe_list, NULL, XT_AS_TEXT(field.text));
			probes++;
		} else if (strcmp(field.key, "node") == 0) {
			xt_answer_set(node_list, NULL, XT_AS_TEXT(field.text));
			if (nodes++ < NODES_SHOWN)
				xt_buffer_printf(&names, "%s%s", names.len ? "," : "", field.text);
		}
	}
	if (nodes > NODES_SHOWN)
		xt_buffer_printf(&names, " and %zu%s more", nodes - NODES_SHOWN, more);
	xt_answer_show(row, "NODES", "%s", nodes ? xt_buffer_borrow_text(&names) : "-");
	xt_answer_show(row, "PROBES", "%zu%s", probes, more);
	xt_answer_set(row, "lists_complete", XT_AS_BOOL(!session->lists_are_cut));
	xt_answer_release_buffer(row, &names);
}

static int print(const struct xt_session_list *listing, enum xt_form form, struct xt_error *err)
{
	struct xt_answer *answer = xt_answer_create(form);
	struct xt_answer *table = xt_answer_add_table(
		answer, "sessions", ">ID NAME KIND STATE EVENTS NODES >PROBES OUTPUT PROGRESS");
	uint64_t now_ns = xt_monotonic_ns();

	XT_EACH (session, listing->sessions, listing->count) {
		struct xt_answer *row = xt_answer_add_row(table);

		xt_answer_put(row, "id", "ID", XT_AS_ID(session->pid));
		xt_answer_put(row, "name", "NAME", XT_AS_TEXT(session->name));
		xt_answer_put(row, "state", "STATE", XT_AS_TEXT(session->state));
		xt_answer_set(row, "progress", XT_AS_TEXT(session->progress));
		xt_answer_show(row, "PROGRESS", "%s", *session->progress ? session->progress : "-");
		xt_answer_set(row, "started", XT_AS_TEXT(session->started));
		xt_answer_set(row, "age_ns",
			      XT_AS_NS(now_ns - xt_min(session->started_ns, now_ns)));
		xt_answer_put(row, "output", "OUTPUT", XT_AS_TEXT(session->output));
		xt_answer_put(row, "events", "EVENTS", XT_AS_TEXT(session->events));
		xt_answer_set(row, "flight_recorder", XT_AS_BOOL(session->is_flight_recorder));
		xt_answer_show(row, "KIND", session->is_flight_recorder ? "flight" : "stream");
		xt_answer_set(row, "whole_host", XT_AS_BOOL(session->is_whole_host));
		add_nodes_and_probes(row, session);
	}
	return xt_answer_print(answer, err);
}

int xt_command_sessions(int argc, char **argv, struct xt_console *console)
{
	static const struct xt_syntax syntax = {
		.command = "xentrail sessions",
		.operands = "",
		.about =
			"List the running sessions, whether `start`, `record` or `xentrace` began them.",
		.examples = "xentrail sessions",
		.manual = "xentrail-home(1)",
	};
	struct xt_notes notes = xt_console_notes(console);
	struct xt_session_list listing;
	struct xt_error err;
	bool as_json = false;
	const struct xt_option options[] = {
		{ 0, "json", NULL, "print JSON, with every node and probe", .flag = &as_json },
		{ 0, XT_OPERANDS, .parse = refuse_operand },
		{ 0 },
	};

	int status = xt_arguments_read(&syntax, options, argc, argv, console);
	if (status != XT_PROCEED)
		return status;

	int result = xt_session_list_open(&listing, XT_SESSION_REGISTRY_DIR, &notes, &err);
	if (result == 0)
		result = print(&listing, as_json ? XT_FORM_JSON : XT_FORM_TEXT, &err);
	xt_session_list_close(&listing);
	return result ? xt_console_fail(console, &err) : XT_EXIT_DONE;
}
