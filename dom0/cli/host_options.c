#include "dom0/cli/host_options.h"

#include <stdlib.h>

#include "formats/base/units.h"
#include "formats/base/words.h"
#include "formats/wire/probe.h"

#define DEFAULT_MAX_BYTES (256 * XT_MIB)
#define DEFAULT_FLIGHT_MAX_BYTES (32 * XT_MIB)
#define MIN_MAX_BYTES (64 * XT_KIB)
#define MAX_MAX_BYTES (1024 * XT_GIB)
/* Sums of it must not overflow. */
#define LONGEST_NS (XT_NS_PER_S * 3600 * 24 * 365)
#define THREADS_PROBE "tracepoint:sched:sched_switch"

enum {
	KEY_ON = 2 * XT_KEY_LONG_ONLY,
	KEY_PROBE_FILE,
	KEY_THREADS,
	KEY_SOCKETS,
	KEY_LIVE,
	KEY_JSON,
	KEY_FILTER,
	KEY_TRIGGER,
	KEY_TRIGGER_WAIT,
	/* These need --on. */
	KEY_HOME,
	KEY_BEST_EFFORT,
	KEY_SKIP_ABSENT,
	KEY_MAX_DATA,
	KEY_NODE_TIMEOUT,
	KEY_FOLLOW,
	/* These need a trigger. */
	KEY_AFTER,
	KEY_TRIGGER_EVERY,
	KEY_TRIGGER_LIMIT,
	/* These need --sockets, and have the names of a socket probe's settings. */
	KEY_STACKS,
	KEY_PAYLOAD,
	KEY_PROCESS,
	KEY_PID,
	KEY_PORT,
	KEY_CHILDREN,
};

static const struct xt_option table[] = {
	{ KEY_ON, "on", "NODE,...",
	  "record these guests too, into a folder; a glob,\nor `all`, means those with an agent",
	  false },
	{ 'p', "probe", "PROBE", "such as 'web:kprobe:tcp_sendmsg(size=arg2)'", false },
	{ KEY_PROBE_FILE, "probe-file", "FILE", "probes, one on a line", false },
	{ KEY_THREADS, "threads", NULL, "record which thread has each vCPU", false },
	{ KEY_SOCKETS, "sockets", NULL, "record each send and receive, for `xentrail flows`",
	  false },
	{ KEY_STACKS, "stacks", NULL, "with --sockets: and the program's stack", false },
	{ KEY_PAYLOAD, "payload", "N", "and the first N bytes of each (0; up to 4096)", false },
	{ KEY_PROCESS, "process", "NAME,...", "only of the processes with these names", false },
	{ KEY_PID, "pid", "N,...", "or with these ids", false },
	{ KEY_CHILDREN, "children", NULL, "and of all their descendants", false },
	{ KEY_PORT, "port", "N,...", "only TCP and UDP from or to these ports", false },
	{ KEY_BEST_EFFORT, "best-effort", NULL, "go on without a node or probe that fails", false },
	{ KEY_SKIP_ABSENT, "skip-absent", NULL, "go on without a node that is not on this host",
	  false },
	{ KEY_MAX_DATA, "max-data", "SIZE",
	  "the most that each node keeps (256M; 32M in a\nflight recorder)", false },
	{ KEY_FOLLOW, "follow", NULL, "pull nodes' data all the time, not at the end", false },
	{ KEY_NODE_TIMEOUT, "node-timeout", "TIME", "how long an agent may take to answer (20s)",
	  false },
	/* Marked as stock, so that --ho stays short for it. */
	{ KEY_HOME, "home", "DOMAIN", "this domain, if it is not dom0", true },
	{ KEY_LIVE, "live", NULL, "follow, and print events as they come", false },
	{ KEY_FILTER, "filter", "FILTER", "with --live, print only those that match", false },
	{ KEY_JSON, "json", NULL, "with --live, print JSON", false },
	{ KEY_TRIGGER, "trigger", "FILTER", "flight recorder: save it when an event matches",
	  false },
	{ KEY_TRIGGER_WAIT, "trigger-wait", "TIME",
	  "or when a vCPU has waited, or been paused, so long", false },
	{ KEY_AFTER, "after", "TIME", "record this much more before saving (0)", false },
	{ KEY_TRIGGER_EVERY, "trigger-every", "TIME", "save no more often than this (10s)", false },
	{ KEY_TRIGGER_LIMIT, "trigger-limit", "N", "and no more than so many times (20)", false },
	{ 0 },
};

struct xt_host_options xt_host_defaults(void)
{
	return (struct xt_host_options){ .record = xt_record_defaults(false),
					 .timeout_ns = XT_DEFAULT_TIMEOUT_NS,
					 .trigger_every_ns = 10 * XT_NS_PER_S,
					 .trigger_limit = 20 };
}

static int add_node(struct xt_host_options *options, const char *word, size_t len,
		    struct xt_error *err)
{
	char **place = xt_array_grow(&options->nodes, options->node_count, sizeof(*place));

	if (place)
		*place = strndup(word, len);
	if (!place || !*place)
		return XT_FAIL_MEMORY(err);
	options->node_count++;
	return 0;
}

static int add_nodes(struct xt_host_options *options, const char *list, struct xt_error *err)
{
	while (list) {
		size_t len = 0;
		const char *at = xt_list_take(&list, &len);

		if (!len)
			return XT_FAIL(err, EINVAL, "usage",
				       "a name is missing; write web,db,dom0");
		if (add_node(options, at, len, err))
			return -ENOMEM;
	}
	return 0;
}

static int take_probe(void *context, const char *text, const struct xt_probe *probe,
		      struct xt_error *err)
{
	struct xt_host_options *options = context;
	struct xt_chosen_probe *place =
		xt_array_grow(&options->probes, options->probe_count, sizeof(*place));
	if (!place)
		return XT_FAIL_MEMORY(err);

	*place = (struct xt_chosen_probe){ strdup(text), *probe->node ? strdup(probe->node) : NULL,
					   probe->kind_at };
	options->probe_count++;
	return !place->text || (*probe->node && !place->node) ? XT_FAIL_MEMORY(err) : 0;
}

static int parse_time(const char *text, uint64_t *ns, struct xt_error *err)
{
	if (xt_parse_duration(text, XT_NS_PER_S, ns, err))
		return -EINVAL;
	*ns = xt_min(*ns, LONGEST_NS);
	return 0;
}

int xt_parse_timeout(const char *text, uint64_t *ns, struct xt_error *err)
{
	if (parse_time(text, ns, err))
		return -EINVAL;
	return *ns ? 0 : XT_FAIL(err, EINVAL, "bad-number", "it must be more than 0");
}

static int parse_max_data(const char *text, uint64_t *bytes, struct xt_error *err)
{
	if (xt_parse_size(text, 1, bytes, err))
		return -EINVAL;
	if (*bytes < MIN_MAX_BYTES || *bytes > MAX_MAX_BYTES)
		return XT_FAIL(
			err, EINVAL, "bad-number", "give from %s to %s, with a unit such as 64M",
			xt_format_size(MIN_MAX_BYTES).text, xt_format_size(MAX_MAX_BYTES).text);
	return 0;
}

static void note_what_it_needs(struct xt_host_options *options, int key)
{
	for (const struct xt_option *option = table; option->key; option++) {
		if (option->key == key && key >= KEY_STACKS)
			options->option_of_sockets = option->name;
		else if (option->key == key && key >= KEY_AFTER)
			options->option_of_triggers = option->name;
		else if (option->key == key && key >= KEY_HOME)
			options->option_of_nodes = option->name;
	}
}

static int apply_valued(struct xt_host_options *options, int key, const char *value,
			struct xt_error *err)
{
	switch (key) {
	case KEY_ON:
		return add_nodes(options, value, err);
	case 'p':
		return xt_probe_option_read(value, take_probe, options, err);
	case KEY_PROBE_FILE:
		return xt_probe_file_read(value, take_probe, options, err);
	case KEY_MAX_DATA:
		return parse_max_data(value, &options->max_bytes, err);
	case KEY_NODE_TIMEOUT:
		return xt_parse_timeout(value, &options->timeout_ns, err);
	case KEY_FILTER:
		return xt_texts_add(&options->filters, value, err);
	case KEY_TRIGGER:
		return xt_texts_add(&options->triggers, value, err);
	case KEY_TRIGGER_WAIT:
		return xt_parse_timeout(value, &options->trigger_wait_ns, err);
	case KEY_AFTER:
		return parse_time(value, &options->after_ns, err);
	case KEY_TRIGGER_EVERY:
		return parse_time(value, &options->trigger_every_ns, err);
	case KEY_TRIGGER_LIMIT:
		return xt_parse_count(value, &options->trigger_limit, err);
	default:
		return xt_record_syntax(false).apply(&options->record, key, value, err);
	}
}

static int apply(void *context, int key, const char *value, struct xt_error *err)
{
	struct xt_host_options *options = context;

	note_what_it_needs(options, key);
	if (key >= KEY_STACKS && key <= KEY_CHILDREN)
		return xt_socket_choice_set(&options->sockets, options->option_of_sockets, value,
					    err);
	if (key == KEY_SOCKETS)
		options->wants_sockets = true;
	else if (key == KEY_THREADS)
		options->wants_threads = true;
	else if (key == KEY_BEST_EFFORT)
		options->is_best_effort = true;
	else if (key == KEY_SKIP_ABSENT)
		options->skips_absent = true;
	else if (key == KEY_FOLLOW)
		options->follows = true;
	else if (key == KEY_LIVE)
		options->is_live = true;
	else if (key == KEY_JSON)
		options->as_json = true;
	else if (key == KEY_HOME)
		options->home = value;
	else
		return apply_valued(options, key, value, err) ? -EINVAL : 0;
	return 0;
}

struct xt_syntax xt_host_syntax(void)
{
	struct xt_syntax syntax = xt_record_syntax(false);

	syntax.operands = "[FILE | FOLDER]";
	syntax.about =
		"Record Xen's trace buffers to FILE, or to stdout, until -T or a signal. With --on,\n"
		"record guests' probes too, to a new FOLDER. Run it as root in dom0. Sizes take K, M\n"
		"and G; times take ms, s, m and h.";
	syntax.examples =
		"xentrail record -T 2s all.trace\n"
		"xentrail record -e sched -T 2s --rotate-time 500ms --keep-parts 3 s.zst\n"
		"xentrail record --on web,db,dom0 -p 'kprobe:tcp_sendmsg(size=arg2) /size > 100/' -T 1 out";
	syntax.manual = "xentrail-record(1) and xentrail-nodes(1)";
	syntax.shared_options = table;
	syntax.apply = apply;
	return syntax;
}

static int add_socket_probe(struct xt_host_options *options, struct xt_error *err)
{
	struct xt_buffer probe = { 0 };

	if (xt_socket_choice_check(&options->sockets, err))
		return XT_FAIL(err, EINVAL, "usage", "--children needs --process or --pid");
	xt_socket_choice_format(&options->sockets, &probe);

	const char *text = xt_buffer_borrow_text(&probe);
	int result = probe.failed ? XT_FAIL_MEMORY(err)
				  : xt_probe_option_read(text, take_probe, options, err);
	xt_buffer_release(&probe);
	return result;
}

static int complete_probes(struct xt_host_options *options, struct xt_error *err)
{
	bool names_nodes = options->node_count;

	for (size_t i = 0; i < options->probe_count; i++) {
		const struct xt_chosen_probe *probe = &options->probes[i];

		if (!names_nodes && probe->node &&
		    add_node(options, probe->node, strlen(probe->node), err))
			return -ENOMEM;
	}
	if (options->option_of_sockets && !options->wants_sockets)
		return XT_FAIL(err, EINVAL, "usage", "--%s needs --sockets",
			       options->option_of_sockets);
	if (options->wants_sockets && add_socket_probe(options, err))
		return -EINVAL;
	return options->wants_threads
		       ? xt_probe_option_read(THREADS_PROBE, take_probe, options, err)
		       : 0;
}

static const char *find_conflict(const struct xt_host_options *options)
{
	const struct xt_session_options *session = &options->record.session;
	bool is_to_stdout = !session->path || strcmp(session->path, "-") == 0;

	if (options->probe_count && !options->node_count)
		return "probes, --sockets and --threads need nodes; give --on, as in --on web,dom0";
	if (options->node_count && !options->probe_count)
		return "--on needs something to record there; give -p PROBE, --probe-file, --sockets or --threads";
	if (options->node_count && is_to_stdout)
		return "with --on the output is a folder; name a new one";
	if (options->node_count && (session->rotation.bytes || session->rotation.duration_ns))
		return "a recording with --on cannot rotate; make it a flight recorder with -M";
	if (options->node_count && !session->describe)
		return "a recording with --on is always described; leave out --no-describe";
	if (is_to_stdout && (options->is_live || xt_host_options_have_triggers(options)))
		return "--live and triggers need a named output";
	if (session->overwrites && (options->is_live || xt_host_options_have_triggers(options)))
		return "--live and triggers read every record, which --overwrite avoids; give -M instead";
	if (!options->is_live && (options->as_json || options->filters.count))
		return "--filter and --json choose what --live prints; a probe takes its own /FILTER/";
	return NULL;
}

int xt_host_options_settle(struct xt_host_options *options, const struct xt_notes *notes,
			   struct xt_error *err)
{
	options->record.is_triggered = xt_host_options_have_triggers(options);
	if (complete_probes(options, err) || xt_record_options_settle(&options->record, notes, err))
		return -EINVAL;

	const char *conflict = find_conflict(options);
	if (conflict)
		return XT_FAIL(err, EINVAL, "usage", "%s", conflict);
	if (options->option_of_nodes && !options->node_count)
		return XT_FAIL(err, EINVAL, "usage", "--%s needs --on", options->option_of_nodes);
	if (options->option_of_triggers && !options->record.is_triggered)
		return XT_FAIL(err, EINVAL, "usage", "--%s needs --trigger or --trigger-wait",
			       options->option_of_triggers);
	if (!options->max_bytes)
		options->max_bytes = options->record.session.flight_bytes ? DEFAULT_FLIGHT_MAX_BYTES
									  : DEFAULT_MAX_BYTES;
	return 0;
}

void xt_host_options_release(struct xt_host_options *options)
{
	for (size_t i = 0; i < options->node_count; i++)
		free(options->nodes[i]);
	for (size_t i = 0; i < options->probe_count; i++) {
		free(options->probes[i].text);
		free(options->probes[i].node);
	}
	free(options->nodes);
	free(options->probes);
	free(options->filters.list);
	free(options->triggers.list);
}
