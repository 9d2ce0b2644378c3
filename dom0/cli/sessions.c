/* `xentrail sessions`: what is being recorded. */
#include "dom0/cli/arguments.h"
#include "dom0/cli/commands.h"
#include "dom0/render/json.h"
#include "dom0/render/table.h"
#include "dom0/session/list.h"
#include "formats/base/clock.h"

enum {
	/* A line names this many nodes, and counts the rest. */
	NODES_SHOWN = 3,
};

static int refuse_operand(void *unused, const char *text, struct xt_error *err)
{
	(void)unused;
	return XT_FAIL(err, EINVAL, "usage", "it lists every session, and takes no \"%s\"", text);
}

static uint64_t measure_age_ns(const struct xt_listed *session)
{
	uint64_t now_ns = xt_monotonic_ns();

	return now_ns - xt_min(session->started_ns, now_ns);
}

static void add_nodes_and_probes(struct xt_table *list, const struct xt_listed *session)
{
	struct xt_buffer names = { 0 };
	struct xt_kv_field field;
	const char *more = session->lists_are_cut ? "+" : "";
	size_t nodes = 0;
	size_t probes = 0;

	for (size_t position = 0; xt_kv_next(&session->entry, &position, &field);) {
		probes += strcmp(field.key, "probe") == 0;
		if (strcmp(field.key, "node") == 0 && nodes++ < NODES_SHOWN)
			xt_buffer_printf(&names, "%s%s", names.len ? "," : "", field.text);
	}
	if (nodes > NODES_SHOWN)
		xt_buffer_printf(&names, " and %zu%s more", nodes - NODES_SHOWN, more);
	xt_table_add(list, "%s", nodes ? xt_buffer_borrow_text(&names) : "-");
	xt_table_add(list, "%zu%s", probes, more);
	xt_buffer_release(&names);
}

static int print_text(const struct xt_session_list *listing)
{
	struct xt_table list = { .alignments = "rlllllrll" };

	xt_table_add_headings(&list, "ID NAME KIND STATE EVENTS NODES PROBES OUTPUT PROGRESS");
	for (size_t i = 0; i < listing->count; i++) {
		const struct xt_listed *session = &listing->sessions[i];

		xt_table_add(&list, "%d", session->pid);
		xt_table_add(&list, "%s", session->name ?: "-");
		xt_table_add(&list, "%s", session->is_flight_recorder ? "flight" : "stream");
		xt_table_add(&list, "%s", session->state);
		xt_table_add(&list, "%s", session->events ?: "-");
		add_nodes_and_probes(&list, session);
		xt_table_add(&list, "%s", session->output ?: "-");
		xt_table_add(&list, "%s", *session->progress ? session->progress : "-");
	}
	return xt_table_print(&list);
}

static json_t *list_values(struct xt_json *json, const struct xt_listed *session, const char *key)
{
	json_t *array = json_array();
	struct xt_kv_field field;

	for (size_t position = 0; xt_kv_next(&session->entry, &position, &field);) {
		if (strcmp(field.key, key) == 0)
			xt_json_append(json, array, xt_json_text(field.text));
	}
	return array;
}

static json_t *describe(struct xt_json *json, const struct xt_listed *session)
{
	json_t *object = json_object();

	xt_json_set(json, object, "id", xt_json_count(session->pid));
	xt_json_set(json, object, "name", xt_json_text(session->name));
	xt_json_set(json, object, "state", xt_json_text(session->state));
	xt_json_set(json, object, "progress", xt_json_text(session->progress));
	xt_json_set(json, object, "started", xt_json_text(session->started));
	xt_json_set(json, object, "age_ns", xt_json_count(measure_age_ns(session)));
	xt_json_set(json, object, "output", xt_json_text(session->output));
	xt_json_set(json, object, "events", xt_json_text(session->events));
	xt_json_set(json, object, "flight_recorder", json_boolean(session->is_flight_recorder));
	xt_json_set(json, object, "whole_host", json_boolean(session->is_whole_host));
	xt_json_set(json, object, "nodes", list_values(json, session, "node"));
	xt_json_set(json, object, "probes", list_values(json, session, "probe"));
	xt_json_set(json, object, "lists_complete", json_boolean(!session->lists_are_cut));
	return object;
}

static int print_json(const struct xt_session_list *listing)
{
	struct xt_json json = { 0 };
	json_t *root = json_object();
	json_t *array = xt_json_set(&json, root, "sessions", json_array());

	for (size_t i = 0; i < listing->count; i++)
		xt_json_append(&json, array, describe(&json, &listing->sessions[i]));
	return xt_json_print(&json, root);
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
	if (result == 0 && (as_json ? print_json(&listing) : print_text(&listing)))
		result = XT_FAIL_MEMORY(&err);
	xt_session_list_close(&listing);
	return result ? xt_console_fail(console, &err) : XT_EXIT_DONE;
}
