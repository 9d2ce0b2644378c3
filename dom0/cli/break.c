/* `xentrail break`: its command line. */
#include <stdlib.h>
#include <unistd.h>

#include "dom0/cli/breakpoints.h"
#include "dom0/cli/commands.h"
#include "dom0/cli/reading.h"
#include "dom0/cli/start.h"
#include "formats/wire/halt.h"

#define DEFAULT_SOCKET "/run/haproxy/admin.sock"
#define DEFAULT_MAP "/etc/haproxy/xentrail.map"

enum {
	KEY_ON = XT_KEY_OF_COMMAND,
	KEY_PROCESS,
	KEY_AT,
	KEY_USER,
	KEY_BY,
	KEY_IS,
	KEY_TIMEOUT,
	KEY_STALL_OTHERS,
	KEY_HAPROXY,
	KEY_MAP,
	KEY_SERVER,
	KEY_HOOK,
	KEY_NO_ROUTE,
	KEY_NAME,
	KEY_READY_FILE,
	KEY_NODE_TIMEOUT,
	KEY_BACKGROUND,
	KEY_LIST,
	KEY_DELETE,
};

struct request {
	struct xt_break_options options;
	/* Those that describe a breakpoint, again, for the daemon. */
	char **words;
	size_t word_count;
	struct xt_texts doomed;
	bool is_for_background;
	bool lists;
	bool as_json;
};

static const struct xt_option table[] = {
	{ KEY_ON, "on", "NODE", "the guest" },
	{ KEY_PROCESS, "process", "NAME", "its processes with this name, path or id" },
	{ KEY_AT, "at", "PLACE", "[LIBRARY:]FUNCTION, FILE:LINE or [LIBRARY:]0xADDRESS" },
	{ KEY_USER, "user", "USER", "whose requests halt there" },
	{ KEY_BY, "by", "HOW",
	  "what tells whose request a thread serves: tag (the default),\nuid, peer, or a value such as arg1:u32 or '*(arg0+8):string'" },
	{ KEY_IS, "is", "VALUE", "what that is for this user, if it is not USER" },
	{ KEY_TIMEOUT, "timeout", "TIME", "let a halted thread go on after this long (60s)" },
	{ KEY_STALL_OTHERS, "stall-others", NULL,
	  "halt even a thread that other clients depend on, as in an event\nloop, and have the balancer drain them from the guest" },
	{ KEY_HAPROXY, "haproxy", "SOCKET",
	  "route the user through this path or HOST:PORT (" DEFAULT_SOCKET ",\nif it is there)" },
	{ KEY_MAP, "map", "FILE", "HAProxy's map of users (" DEFAULT_MAP ")" },
	{ KEY_SERVER, "server", "NAME", "the balancer's name for the guest (NODE)" },
	{ KEY_HOOK, "route-hook", "PROGRAM", "route by running: PROGRAM add|remove USER SERVER" },
	{ KEY_NO_ROUTE, "no-route", NULL, "leave the balancer alone" },
	{ KEY_NAME, "name", "NAME", "a name to use in place of the breakpoint's id" },
	{ KEY_READY_FILE, "ready-file", "FILE", "write the id to FILE once it is set" },
	{ KEY_NODE_TIMEOUT, "node-timeout", "TIME",
	  "wait this long for the agent's answers (60s)" },
	{ KEY_BACKGROUND, "background", NULL, "have `xentrail home` keep it, and return" },
	{ KEY_LIST, "list", NULL, "list the breakpoints" },
	{ XT_KEY_JSON, "json", NULL, "list them as JSON" },
	{ KEY_DELETE, "delete", "ID", "delete one, by its id or name" },
	{ 0 },
};

static int keep_word(struct request *request, int key, const char *value, struct xt_error *err)
{
	char **word = xt_array_grow(&request->words, request->word_count, sizeof(*word));
	const struct xt_option *option = table;

	while (option->key != key)
		option++;
	if (!word || asprintf(word, "--%s%s%s", option->name, value ? "=" : "", value ?: "") < 0)
		return XT_FAIL_MEMORY(err);
	request->word_count++;
	return value && !*value ? XT_FAIL(err, EINVAL, "usage", "it is empty") : 0;
}

static int parse_time(const char *value, uint64_t *ns, struct xt_error *err)
{
	if (xt_parse_duration(value, XT_NS_PER_S, ns, err))
		return -EINVAL;
	if (!*ns || *ns > XT_NS_PER_S * 3600 * 24)
		return XT_FAIL(err, EINVAL, "usage", "give more than 0, and at most 24h");
	return 0;
}

static int check_user(const char *value, struct xt_error *err)
{
	if (strlen(value) >= XT_USER_BYTES)
		return XT_FAIL(err, EINVAL, "limit", "it is longer than the limit of %d bytes",
			       XT_USER_BYTES - 1);
	return 0;
}

static int set_option(struct xt_break_options *options, int key, const char *value,
		      struct xt_error *err)
{
	const struct {
		int key;
		const char **text;
	} texts[] = {
		{ KEY_ON, &options->node },
		{ KEY_PROCESS, &options->process },
		{ KEY_AT, &options->place },
		{ KEY_USER, &options->user },
		{ KEY_BY, &options->by },
		{ KEY_IS, &options->value },
		{ KEY_HAPROXY, &options->route.haproxy },
		{ KEY_MAP, &options->route.map },
		{ KEY_SERVER, &options->route.server },
		{ KEY_HOOK, &options->route.hook },
		{ KEY_NAME, &options->name },
		{ KEY_READY_FILE, &options->ready_path },
	};

	for (size_t i = 0; i < XT_COUNT(texts); i++) {
		if (texts[i].key == key && *texts[i].text)
			return XT_FAIL(
				err, EINVAL, "usage",
				"it is given twice; each breakpoint is a command of its own");
		if (texts[i].key == key)
			*texts[i].text = value;
	}
	options->is_unrouted |= key == KEY_NO_ROUTE;
	options->may_stall_others |= key == KEY_STALL_OTHERS;
	switch (key) {
	case KEY_USER:
	case KEY_IS:
		return check_user(value, err);
	case KEY_BY:
		return xt_whose_parse(value, &(struct xt_whose){ 0 }, err);
	case KEY_NAME:
		return xt_session_registry_check_name(value, err);
	case KEY_TIMEOUT:
		return parse_time(value, &options->timeout_ns, err);
	case KEY_NODE_TIMEOUT:
		return parse_time(value, &options->wait_ns, err);
	default:
		return 0;
	}
}

static int apply(void *context, int key, const char *value, struct xt_error *err)
{
	struct request *request = context;

	request->is_for_background |= key == KEY_BACKGROUND;
	request->lists |= key == KEY_LIST || key == XT_KEY_JSON;
	request->as_json |= key == XT_KEY_JSON;
	if (key == XT_KEY_OPERAND)
		return XT_FAIL(err, EINVAL, "usage",
			       "\"%.80s\" is not an option; give the place with --at", value);
	if (key == KEY_DELETE)
		return xt_texts_add(&request->doomed, value, err);
	if (key < KEY_ON || key >= KEY_BACKGROUND)
		return 0;
	return keep_word(request, key, value, err)
		       ?: set_option(&request->options, key, value, err);
}

static int check(const struct request *request, struct xt_error *err)
{
	const struct xt_break_options *options = &request->options;
	const struct xt_lb_route *route = &options->route;
	bool sets = request->word_count || request->is_for_background;

	if (sets + request->lists + (request->doomed.count > 0) > 1)
		return XT_FAIL(err, EINVAL, "usage",
			       "either set a breakpoint, or --list, or --delete");
	if (request->lists || request->doomed.count)
		return 0;
	if (!options->node || !options->process || !options->place || !options->user)
		return XT_FAIL(err, EINVAL, "usage", "give --on, --process, --at and --user");
	if ((route->haproxy || route->map) + (route->hook != NULL) + options->is_unrouted > 1)
		return XT_FAIL(err, EINVAL, "usage",
			       "route by either HAProxy or a hook, or give --no-route");
	if (request->is_for_background && options->ready_path)
		return XT_FAIL(
			err, EINVAL, "usage",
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

static int delete_all(struct xt_texts *doomed, struct xt_console *console)
{
	struct xt_notes notes = xt_console_notes(console);
	struct xt_session_list listing;
	struct xt_error err;
	int result = xt_session_list_open(&listing, XT_SESSION_REGISTRY_DIR, &notes, &err);

	for (size_t i = 0; !result && i < doomed->count; i++)
		result = xt_break_find(&listing, doomed->list[i], &err) ? 0 : -ESRCH;
	xt_session_list_close(&listing);
	if (result)
		return xt_console_fail(console, &err);
	return xt_stop_sessions(doomed->list, doomed->count, console);
}

static int run(struct request *request, struct xt_console *console)
{
	struct xt_notes notes = xt_console_notes(console);

	xt_lb_routes_sweep(&notes);
	if (request->lists)
		return xt_break_list(request->as_json, console);
	if (request->doomed.count)
		return delete_all(&request->doomed, console);
	if (request->is_for_background)
		return xt_start_order("break", request->words, request->word_count,
				      request->options.name, console);
	fill_in_defaults(&request->options);
	return xt_break_keep(&request->options, console);
}

int xt_command_break(int argc, char **argv, struct xt_console *console)
{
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
		.options = table,
		.apply = apply,
	};
	struct request request = { .options = { .timeout_ns = 60 * XT_NS_PER_S,
						.wait_ns = XT_BREAK_TIMEOUT_NS } };
	struct xt_error err;

	enum xt_parse_outcome outcome = xt_arguments_parse(&syntax, argc, argv, &request, console);
	int status = outcome != XT_PARSED    ? xt_arguments_status(outcome)
		     : check(&request, &err) ? xt_arguments_refuse(&syntax, &err, console)
					     : run(&request, console);
	for (size_t i = 0; i < request.word_count; i++)
		free(request.words[i]);
	free(request.words);
	free(request.doomed.list);
	return status;
}
