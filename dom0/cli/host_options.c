#include "dom0/cli/host_options.h"

#include <stdio.h>
#include <stdlib.h>

#include "dom0/cli/reading.h"

#define DEFAULT_MAX_BYTES (256 * XT_MIB)
#define DEFAULT_FLIGHT_MAX_BYTES (32 * XT_MIB)
#define MIN_MAX_BYTES (64 * XT_KIB)
#define MAX_MAX_BYTES (1024 * XT_GIB)
#define SWITCH_PROBE "tracepoint:sched:sched_switch"
/* Not sched_wakeup, which the woken thread's own vCPU may log. */
#define WAKING_PROBE "tracepoint:sched:sched_waking"

static int add_nodes(void *context, const char *list, struct xt_error *err)
{
	struct xt_node_choice *choice = context;

	xt_words_add(&choice->lists, "%s", list);
	while (list) {
		size_t len = 0;
		const char *at = xt_list_take(&list, &len);

		if (!len)
			return XT_FAIL_USAGE(err, "a name is missing; write web,db,dom0");
		xt_words_add(&choice->names, "%.*s", (int)len, at);
	}
	return choice->names.oom || choice->lists.oom ? XT_FAIL_MEMORY(err) : 0;
}

static int take_probe(void *context, const char *text, const struct xt_probe *probe,
		      struct xt_error *err)
{
	struct xt_node_choice *choice = context;
	struct xt_probe_node *target =
		xt_array_grow(&choice->targets, choice->probes.count, sizeof(*target));
	if (!target)
		return XT_FAIL_MEMORY(err);

	memcpy(target->node, probe->node, sizeof(target->node));
	target->kind_at = probe->kind_at;
	xt_words_add(&choice->probes, "%s", text);
	return choice->probes.oom ? XT_FAIL_MEMORY(err) : 0;
}

static int add_probe(void *choice, const char *text, struct xt_error *err)
{
	return xt_probe_option_read(text, take_probe, choice, err);
}

static int add_probe_file(void *choice, const char *path, struct xt_error *err)
{
	return xt_probe_file_read(path, take_probe, choice, err);
}

/* These options have the names of a socket probe's settings. One with no value passes its name. */
static int set_socket_choice(void *context, const char *text, struct xt_error *err)
{
	struct xt_host_request *request = context;
	const char *name = request->option_of_sockets;

	return xt_socket_choice_set(&request->sockets, name, text == name ? NULL : text, err);
}

#define OF_SOCKETS(request)                                                      \
	.given_name = &(request)->option_of_sockets, .parse = set_socket_choice, \
	.context = (request)

void xt_host_request_init(struct xt_host_request *request)
{
	struct xt_host_options *host = &request->host;
	const struct xt_option rows[] = {
		{ 0, "on", "NODE,...",
		  "record these guests too, into a folder; a glob,\nor `all`, means those with an agent",
		  .parse = add_nodes, .context = &host->nodes },
		{ 'p', "probe", "PROBE", "such as 'web:kprobe:tcp_sendmsg(size=arg2)'",
		  .parse = add_probe, .context = &host->nodes },
		{ 0, "probe-file", "FILE", "probes, one on a line", .parse = add_probe_file,
		  .context = &host->nodes },
		{ 0, "threads", NULL, "record which thread has each vCPU, and who wakes it",
		  .flag = &request->wants_threads },
		{ 0, "sockets", NULL, "record each send and receive, for `xentrail flows`",
		  .flag = &request->wants_sockets },
		{ 0, "stacks", NULL, "with --sockets: and the program's stack",
		  OF_SOCKETS(request) },
		{ 0, "payload", "N", "and the first N bytes of each (0; up to 4096)",
		  OF_SOCKETS(request) },
		{ 0, "process", "NAME,...", "only of the processes with these names",
		  OF_SOCKETS(request) },
		{ 0, "pid", "N,...", "or with these ids", OF_SOCKETS(request) },
		{ 0, "children", NULL, "and of all their descendants", OF_SOCKETS(request) },
		{ 0, "port", "N,...", "only TCP and UDP from or to these ports",
		  OF_SOCKETS(request) },
		{ 0, "best-effort", NULL, "go on without a node or probe that fails",
		  .flag = &host->nodes.is_best_effort, .given_name = &request->option_of_nodes },
		{ 0, "skip-absent", NULL, "go on without a node that is not on this host",
		  .flag = &host->nodes.skips_absent, .given_name = &request->option_of_nodes },
		{ 0, "max-data", "SIZE",
		  "the most that each node keeps (256M; 32M in a\nflight recorder)",
		  .bytes = &host->max_bytes, .min = MIN_MAX_BYTES, .max = MAX_MAX_BYTES,
		  .given_name = &request->option_of_nodes },
		{ 0, "follow", NULL, "pull nodes' data all the time, not at the end",
		  .flag = &host->follows, .given_name = &request->option_of_nodes },
		{ 0, "node-timeout", "TIME", "how long an agent may take to answer (20s)",
		  .ns = &host->timeout_ns, .min = 1, .given_name = &request->option_of_nodes },
		/* Marked as stock, so that --ho stays short for it. */
		{ 0, "home", "DOMAIN", "this domain, if it is not dom0", true, .text = &host->home,
		  .given_name = &request->option_of_nodes },
		{ 0, "live", NULL, "follow, and print events as they come",
		  .flag = &host->live.prints },
		{ 0, "filter", "FILTER", "with --live, print only those that match",
		  .texts = &request->filters },
		{ 0, "json", NULL, "with --live, print JSON", .flag = &request->as_json },
		{ 0, "trigger", "FILTER", "flight recorder: save it when an event matches",
		  .texts = &request->triggers },
		{ 0, "trigger-wait", "TIME", "or when a vCPU has waited, or been paused, so long",
		  .ns = &host->live.wait_ns, .min = 1 },
		{ 0, "trigger-stuck", "TIME",
		  "or when a disk or an interface has answered no\nrequest for so long",
		  .ns = &request->stuck_ns, .min = 1 },
		{ 0, "after", "TIME", "record this much more before saving (0)",
		  .ns = &host->limits.after_ns, .given_name = &request->option_of_triggers },
		{ 0, "trigger-every", "TIME", "save no more often than this (10s)",
		  .ns = &host->limits.every_ns, .given_name = &request->option_of_triggers },
		{ 0, "trigger-limit", "N", "and no more than so many times (20)",
		  .count = &host->limits.count, .given_name = &request->option_of_triggers },
		{ 0 },
	};

	*request = (struct xt_host_request){
		.host = { &request->record.session, .timeout_ns = XT_DEFAULT_TIMEOUT_NS,
			  .limits = { .every_ns = 10 * XT_NS_PER_S, .count = 20 } }
	};
	xt_record_options_init(&request->record, false, request->table);
	xt_options_add(request->table, rows);
}

static int add_socket_probe(struct xt_host_request *request, struct xt_error *err)
{
	struct xt_buffer probe = { 0 };

	if (xt_socket_choice_check(&request->sockets, err))
		return XT_FAIL_USAGE(err, "--children needs --process or --pid");
	xt_socket_choice_format(&request->sockets, &probe);

	const char *text = xt_buffer_borrow_text(&probe);
	int result =
		probe.failed ? XT_FAIL_MEMORY(err) : add_probe(&request->host.nodes, text, err);
	xt_buffer_release(&probe);
	return result;
}

static int complete_probes(struct xt_host_request *request, struct xt_error *err)
{
	struct xt_node_choice *choice = &request->host.nodes;
	bool names_nodes = choice->names.count;

	for (size_t i = 0; !names_nodes && i < choice->probes.count; i++) {
		if (*choice->targets[i].node)
			xt_words_add(&choice->names, "%s", choice->targets[i].node);
	}
	if (choice->names.oom)
		return XT_FAIL_MEMORY(err);
	if (request->option_of_sockets && !request->wants_sockets)
		return XT_FAIL_USAGE(err, "--%s needs --sockets", request->option_of_sockets);
	if (request->wants_sockets && add_socket_probe(request, err))
		return -EINVAL;
	if (!request->wants_threads)
		return 0;
	return add_probe(choice, SWITCH_PROBE, err) ?: add_probe(choice, WAKING_PROBE, err);
}

static int add_stuck_trigger(struct xt_host_request *request, struct xt_error *err)
{
	const struct xt_session_options *session = &request->record.session;

	if (!session->samples_devices || !session->describe)
		return XT_FAIL_USAGE(
			err,
			"--trigger-stuck needs the samples of devices; leave out --no-devices and --no-describe");
	snprintf(request->stuck_trigger, sizeof(request->stuck_trigger),
		 "event ~ \"device.*\" && stuck_us >= %u",
		 (unsigned int)xt_min(request->stuck_ns / 1000 + 1, UINT32_MAX));
	return XT_APPEND(request->triggers.list, request->triggers.count, request->stuck_trigger)
		       ? 0
		       : XT_FAIL_MEMORY(err);
}

static const char *find_conflict(const struct xt_host_request *request)
{
	const struct xt_session_options *session = &request->record.session;
	bool is_to_stdout = !session->path || strcmp(session->path, "-") == 0;
	bool has_nodes = request->host.nodes.names.count;
	bool has_probes = request->host.nodes.probes.count;
	bool reads_live = request->host.live.prints || request->record.is_triggered;

	if (has_probes && !has_nodes)
		return "probes, --sockets and --threads need nodes; give --on, as in --on web,dom0";
	if (has_nodes && !has_probes)
		return "--on needs something to record there; give -p PROBE, --probe-file, --sockets or --threads";
	if (has_nodes && is_to_stdout)
		return "with --on the output is a folder; name a new one";
	if (has_nodes && (session->rotation.bytes || session->rotation.duration_ns))
		return "a recording with --on cannot rotate; make it a flight recorder with -M";
	if (has_nodes && !session->describe)
		return "a recording with --on is always described; leave out --no-describe";
	if (is_to_stdout && reads_live)
		return "--live and triggers need a named output";
	if (session->overwrites && reads_live)
		return "--live and triggers read every record, which --overwrite avoids; give -M instead";
	if (!request->host.live.prints && (request->as_json || request->filters.count))
		return "--filter and --json choose what --live prints; a probe takes its own /FILTER/";
	return NULL;
}

static int refuse_filter(void *console, const struct xt_filter_fault *fault, struct xt_error *err)
{
	xt_point_at_fault(console, fault->option, fault->text, fault->at, err);
	return XT_EXIT_USAGE;
}

int xt_host_request_settle(struct xt_host_request *request, struct xt_console *console,
			   struct xt_error *err)
{
	struct xt_host_options *host = &request->host;
	struct xt_notes notes = xt_console_notes(console);
	uint64_t *times[] = { &host->timeout_ns, &host->live.wait_ns, &host->limits.after_ns,
			      &host->limits.every_ns };

	for (size_t i = 0; i < XT_COUNT(times); i++)
		*times[i] = xt_min(*times[i], XT_LONGEST_NS);
	if (request->stuck_ns && add_stuck_trigger(request, err))
		return -EINVAL;
	host->live.notes = notes;
	host->refuse_filter = refuse_filter;
	host->context = console;
	host->live.style = request->as_json ? XT_LINES_JSON : XT_LINES_TEXT;
	host->live.filters = request->filters.list;
	host->live.filter_count = request->filters.count;
	host->live.triggers = request->triggers.list;
	host->live.trigger_count = request->triggers.count;
	request->record.is_triggered = xt_host_options_have_triggers(host);
	if (complete_probes(request, err) ||
	    xt_record_options_settle(&request->record, &notes, err))
		return -EINVAL;

	const char *conflict = find_conflict(request);
	if (conflict)
		return XT_FAIL_USAGE(err, "%s", conflict);
	if (request->option_of_nodes && !host->nodes.names.count)
		return XT_FAIL_USAGE(err, "--%s needs --on", request->option_of_nodes);
	if (request->option_of_triggers && !request->record.is_triggered)
		return XT_FAIL_USAGE(err, "--%s needs --trigger, --trigger-wait or --trigger-stuck",
				     request->option_of_triggers);
	if (!host->max_bytes)
		host->max_bytes =
			host->session->flight_bytes ? DEFAULT_FLIGHT_MAX_BYTES : DEFAULT_MAX_BYTES;
	return 0;
}

void xt_host_request_release(struct xt_host_request *request)
{
	xt_words_release(&request->host.nodes.lists);
	xt_words_release(&request->host.nodes.names);
	xt_words_release(&request->host.nodes.probes);
	free(request->host.nodes.targets);
	free(request->filters.list);
	free(request->triggers.list);
}
