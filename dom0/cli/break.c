/* `xentrail break`: setting, listing and deleting breakpoints. */
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "dom0/cli/commands.h"
#include "dom0/cli/session_console.h"
#include "dom0/cli/start.h"
#include "dom0/debug/breakpoint.h"
#include "dom0/render/answer.h"
#include "formats/base/units.h"
#include "formats/wire/halt.h"

#define DEFAULT_SOCKET "/run/haproxy/admin.sock"
#define DEFAULT_MAP "/etc/haproxy/xentrail.map"

struct request {
	struct xt_break_options options;
	struct xt_words words; /* the same again, for the daemon */
	struct xt_texts deleted;
	bool is_for_background;
	bool lists;
	bool as_json;
};

static int set_text(void *context, const char *value, struct xt_error *err)
{
	const char **text = context;

	if (!*value)
		return XT_FAIL_USAGE(err, "it is empty");
	if (*text)
		return XT_FAIL_USAGE(err,
				     "it is given twice; each breakpoint is a command of its own");
	*text = value;
	return 0;
}

static int set_user(void *text, const char *value, struct xt_error *err)
{
	if (strlen(value) >= XT_USER_BYTES)
		return XT_FAIL(err, EINVAL, "limit", "it is longer than the limit of %d bytes",
			       XT_USER_BYTES - 1);
	return set_text(text, value, err);
}

static int set_by(void *text, const char *value, struct xt_error *err)
{
	return set_text(text, value, err)
		       ?: xt_user_key_parse(value, &(struct xt_user_key){ 0 }, err);
}

static int set_name(void *text, const char *value, struct xt_error *err)
{
	return set_text(text, value, err) ?: xt_session_registry_check_name(value, err);
}

static int parse_time(void *context, const char *value, struct xt_error *err)
{
	uint64_t *ns = context;

	if (!*value)
		return XT_FAIL_USAGE(err, "it is empty");
	if (xt_parse_duration(value, XT_NS_PER_S, ns, err))
		return -EINVAL;
	if (!*ns || *ns > XT_NS_PER_S * 3600 * 24)
		return XT_FAIL_USAGE(err, "give more than 0, and at most 24h");
	return 0;
}

static int refuse_operand(XT_UNUSED void *unused, const char *value, struct xt_error *err)
{
	return XT_FAIL_USAGE(err, "\"%.80s\" is not an option; give the place with --at", value);
}

static int check(const struct request *request, struct xt_error *err)
{
	const struct xt_break_options *options = &request->options;
	const struct xt_lb_route *route = &options->route;
	bool sets = request->words.count || request->is_for_background;

	if (sets + request->lists + (request->deleted.count > 0) > 1)
		return XT_FAIL_USAGE(err, "either set a breakpoint, or --list, or --delete");
	if (request->lists || request->deleted.count)
		return 0;
	if (!options->node || !options->process || !options->place || !options->user)
		return XT_FAIL_USAGE(err, "give --on, --process, --at and --user");
	if ((route->haproxy || route->map) + (route->hook != NULL) + options->is_unrouted > 1)
		return XT_FAIL_USAGE(err, "route by either HAProxy or a hook, or give --no-route");
	if (request->is_for_background && options->ready_path)
		return XT_FAIL_USAGE(
			err,
			"--ready-file is not needed, since --background returns once it is set");
	return 0;
}

static void fill_in_defaults(struct xt_break_options *options)
{
	struct xt_lb_route *route = &options->route;
	bool is_meant = route->map || route->server || access(DEFAULT_SOCKET, F_OK) == 0;

	options->by = options->by ?: "tag";
	options->value = options->value ?: options->user;
	if (!route->haproxy && !route->hook && !options->is_unrouted && is_meant)
		route->haproxy = DEFAULT_SOCKET;
	if (route->haproxy)
		route->map = route->map ?: DEFAULT_MAP;
	route->drains = options->may_stall_others;
	route->user = options->user;
	route->server = route->server ?: options->node;
}

static void describe(struct xt_answer *row, const struct xt_listed *session)
{
	static const struct {
		const char *key;
		const char *column; /* or NULL */
		bool is_number;
	} details[] = {
		{ "node", "NODE" },
		{ "process", "PROCESS" },
		{ "at", "AT" },
		{ "where" },
		{ "user", "USER" },
		{ "by" },
		{ "server", "ROUTE" },
		{ "domain", NULL, true },
		{ "timeout_ns", NULL, true },
		{ "halts", "HALTS", true },
		{ "missed", "MISSED", true },
		{ "passed", "PASSED", true },
		{ "halted_pid", NULL, true },
		{ "halted_tid", NULL, true },
	};
	uint64_t tid = xt_kv_number(&session->entry, "break_halted_tid");
	char key[32];

	xt_answer_set(row, "id", XT_AS_ID(session->pid));
	xt_answer_set(row, "name", XT_AS_TEXT(session->name));
	xt_answer_show(row, "ID", "%s", session->label.text);
	for (size_t i = 0; i < XT_COUNT(details); i++) {
		snprintf(key, sizeof(key), "break_%s", details[i].key);

		const char *text = xt_kv_borrow_text(&session->entry, key);
		xt_answer_set(row, details[i].key,
			      text && details[i].is_number
				      ? XT_AS_COUNT(xt_kv_number(&session->entry, key))
				      : XT_AS_TEXT(text));
		if (details[i].column)
			xt_answer_show(row, details[i].column, "%s", text ?: "-");
	}
	xt_answer_show(row, "STATE", tid ? "thread %" PRIu64 " is halted" : "armed", tid);
}

static int print(const struct xt_session_list *listing, bool as_json, struct xt_error *err)
{
	struct xt_answer *answer = xt_answer_create(as_json ? XT_FORM_JSON : XT_FORM_TEXT);
	struct xt_answer *table =
		xt_answer_add_table(answer, "breakpoints",
				    "ID NODE PROCESS AT USER ROUTE >HALTS >MISSED >PASSED STATE");

	for (size_t i = 0; i < listing->count; i++) {
		if (xt_listed_is_breakpoint(&listing->sessions[i]))
			describe(xt_answer_add_row(table), &listing->sessions[i]);
	}
	return xt_answer_print(table, err);
}

static int list_or_delete(const struct request *request, struct xt_console *console)
{
	struct xt_notes notes = xt_console_notes(console);
	struct xt_session_list listing;
	struct xt_error err;
	int result = xt_session_list_open(&listing, XT_SESSION_REGISTRY_DIR, &notes, &err);

	if (!result && request->lists)
		result = print(&listing, request->as_json, &err);
	for (size_t i = 0; !result && i < request->deleted.count; i++)
		result = xt_break_find(&listing, request->deleted.list[i], &err) ? 0 : -ESRCH;

	int status = result	      ? xt_console_fail(console, &err)
		     : request->lists ? XT_EXIT_DONE
				      : xt_stop_sessions(&listing, &request->deleted, console);
	xt_session_list_close(&listing);
	return status;
}

static void print_label(const char *label)
{
	xt_print_line("%s", label);
	fflush(stdout);
}

static int keep(struct xt_break_options *options, struct xt_console *console)
{
	struct xt_log log = xt_console_make_log(console, false);
	struct xt_session_registry *registry = NULL;
	struct xt_buffer probe = { 0 };
	struct xt_error err;

	fill_in_defaults(options);
	xt_buffer_printf(&probe, "break at %s for %s", options->place, options->user);

	const struct xt_session_facts facts = {
		.name = options->name,
		.nodes = &options->node,
		.node_count = 1,
		.probes = (const char *[]){ xt_buffer_borrow_text(&probe) },
		.probe_count = 1,
	};
	int result = xt_console_enter_registry(console, &facts, &registry, &err);
	xt_buffer_release(&probe);
	if (result)
		return xt_console_fail(console, &err);
	return xt_console_leave_registry(console,
					 xt_status_of(xt_break_keep(options, registry, &log)));
}

static const struct xt_syntax syntax = {
	.command = "xentrail break",
	.operands = "",
	.about =
		"Set a breakpoint that halts only the thread which serves one user, and send that user's\n"
		"requests to its guest. It prints its id for `xentrail attach`, and lasts until Ctrl-C.",
	.examples =
		"xentrail break --on web2 --process store --at handle_order --user alice --name mine --background\n"
		"xentrail break --list\n"
		"xentrail break --delete mine",
	.manual = "xentrail-break(1)",
};

static int run(struct request *request, struct xt_console *console)
{
	struct xt_notes notes = xt_console_notes(console);
	struct xt_error err;

	if (check(request, &err))
		return xt_arguments_refuse(&syntax, &err, console);
	xt_lb_routes_sweep(&notes);
	if (request->lists || request->deleted.count)
		return list_or_delete(request, console);
	if (request->is_for_background)
		return xt_start_session("break", request->words.list, request->words.count,
					request->options.name, console);
	return keep(&request->options, console);
}

int xt_command_break(int argc, char **argv, struct xt_console *console)
{
	struct request request = { .options = { .timeout_ns = 60 * XT_NS_PER_S,
						.wait_ns = XT_BREAK_TIMEOUT_NS,
						.on_set = print_label } };
	struct xt_break_options *set = &request.options;
	struct xt_option options[] = {
		{ 0, "on", "NODE", "the guest", .parse = set_text, .context = &set->node },
		{ 0, "process", "NAME", "its processes with this name, path or id",
		  .parse = set_text, .context = &set->process },
		{ 0, "at", "PLACE", "[LIBRARY:]FUNCTION, FILE:LINE or [LIBRARY:]0xADDRESS",
		  .parse = set_text, .context = &set->place },
		{ 0, "user", "USER", "whose requests halt there", .parse = set_user,
		  .context = &set->user },
		{ 0, "by", "HOW",
		  "what tells whose request a thread serves: tag (the default),\nuid, peer, or a value such as arg1:u32 or '*(arg0+8):string'",
		  .parse = set_by, .context = &set->by },
		{ 0, "is", "VALUE", "what that is for this user, if it is not USER",
		  .parse = set_user, .context = &set->value },
		{ 0, "timeout", "TIME", "let a halted thread go on after this long (60s)",
		  .parse = parse_time, .context = &set->timeout_ns },
		{ 0, "stall-others", NULL,
		  "halt even a thread that other clients depend on, as in an event\nloop, and have the balancer drain them from the guest",
		  .flag = &set->may_stall_others },
		{ 0, "haproxy", "SOCKET",
		  "route the user through this path or HOST:PORT (" DEFAULT_SOCKET
		  ",\nif it is there)",
		  .parse = set_text, .context = &set->route.haproxy },
		{ 0, "map", "FILE", "HAProxy's map of users (" DEFAULT_MAP ")", .parse = set_text,
		  .context = &set->route.map },
		{ 0, "server", "NAME", "the balancer's name for the guest (NODE)",
		  .parse = set_text, .context = &set->route.server },
		{ 0, "route-hook", "PROGRAM", "route by running: PROGRAM add|remove USER SERVER",
		  .parse = set_text, .context = &set->route.hook },
		{ 0, "no-route", NULL, "leave the balancer alone", .flag = &set->is_unrouted },
		{ 0, "name", "NAME", "a name to use in place of the breakpoint's id",
		  .parse = set_name, .context = &set->name },
		{ 0, "ready-file", "FILE", "write the id to FILE once it is set", .parse = set_text,
		  .context = &set->ready_path },
		{ 0, "node-timeout", "TIME", "wait this long for the agent's answers (60s)",
		  .parse = parse_time, .context = &set->wait_ns },
		{ 0, "background", NULL, "have `xentrail home` keep it, and return",
		  .flag = &request.is_for_background },
		{ 0, "list", NULL, "list the breakpoints", .flag = &request.lists },
		{ 0, "json", NULL, "list them as JSON", .flag = &request.as_json,
		  .given = &request.lists },
		{ 0, "delete", "ID", "delete one, by its id or name", .texts = &request.deleted },
		{ 0, XT_OPERANDS, .parse = refuse_operand },
		{ 0 },
	};

	/* The rows before --background describe a breakpoint. */
	for (struct xt_option *row = options; strcmp(row->name, "background") != 0; row++)
		row->forwarded = &request.words;

	int status = xt_arguments_read(&syntax, options, argc, argv, console);
	if (status == XT_PROCEED)
		status = run(&request, console);
	xt_words_release(&request.words);
	free(request.deleted.list);
	return status;
}
