/* `xentrail record`: a plain capture, a host session, or a capture on other hosts. */
#include <stdio.h>
#include <unistd.h>

#include "dom0/cli/commands.h"
#include "dom0/cli/host_options.h"
#include "dom0/cli/session_console.h"
#include "dom0/session/pool/pool.h"

#define DEFAULT_HOST_TIMEOUT_NS (30 * XT_NS_PER_S)

static int add_hosts(void *manifest, const char *list, struct xt_error *err)
{
	while (list) {
		size_t len = 0;
		const char *at = xt_list_take(&list, &len);

		if (xt_pool_manifest_add(manifest, at, len, err))
			return -EINVAL;
	}
	return 0;
}

/* Files are read and written here, and the time is kept here. The probes are passed on later. */
static void forward_to_hosts(struct xt_option *table, struct xt_words *words)
{
	static const char *const kept[] = { "ready-file",    "probe-file", "probe",
					    "time-interval", "force",	   XT_OPERANDS };

	for (struct xt_option *option = table; option->name; option++)
		option->forwarded = words;
	for (size_t i = 0; i < XT_COUNT(kept); i++)
		xt_options_find(table, kept[i])->forwarded = NULL;
}

static void print_with_host(const char *host, const char *line)
{
	xt_print_line("%s  %s", host, line);
}

static void print_json(XT_UNUSED const char *host, const char *line)
{
	xt_print_line("%s", line);
}

static bool flush(void)
{
	return fflush(stdout) == 0;
}

/* Before the options are settled, which adds the probes of --sockets and --threads. */
static int settle_pool(struct xt_pool_options *pool, const struct xt_host_request *request,
		       struct xt_error *err)
{
	const char *path = pool->session->path;

	if (!pool->manifest.host_count)
		return pool->timeout_ns ? XT_FAIL_USAGE(err, "--host-timeout needs --host") : 0;
	if (!path || strcmp(path, "-") == 0)
		return XT_FAIL_USAGE(err, "with --host the output is a folder; name a new one");
	pool->timeout_ns = xt_min(pool->timeout_ns ?: DEFAULT_HOST_TIMEOUT_NS, XT_LONGEST_NS);
	if (request->host.live.prints)
		pool->print = request->as_json ? print_json : print_with_host;
	for (size_t i = 0; i < pool->nodes->probes.count; i++)
		xt_words_add(&pool->words, "--probe=%s", pool->nodes->probes.list[i]);
	if (pool->nodes->names.count || pool->nodes->probes.count)
		xt_words_add(&pool->words, "--skip-absent");
	return pool->words.oom ? XT_FAIL_MEMORY(err) : 0;
}

static int run_host_session(const struct xt_host_request *request, struct xt_log *log,
			    struct xt_console *console)
{
	struct xt_session_facts facts = xt_record_options_describe(&request->record);
	struct xt_session_registry *registry = NULL;
	struct xt_error err;
	bool is_stuck = false;

	facts.probes = (const char *const *)request->host.nodes.probes.list;
	facts.probe_count = request->host.nodes.probes.count;
	facts.is_whole_host = request->host.nodes.names.count;
	if (xt_session_registry_is_refusal(
		    &facts, xt_console_enter_registry(console, &facts, &registry, &err)))
		return xt_console_fail(console, &err);

	int status = xt_host_session_run(&request->host, registry, log, &is_stuck);
	xt_console_leave_registry(console, status);
	if (is_stuck)
		_exit(status);
	return status;
}

static int run(struct xt_host_request *request, struct xt_pool_options *pool,
	       const struct xt_syntax *syntax, struct xt_console *console)
{
	struct xt_log log = xt_console_make_log(console, request->record.verbose);
	struct xt_error err;

	if (request->record.wants_version) {
		puts("xentrail " XT_VERSION);
		return XT_EXIT_DONE;
	}
	if (settle_pool(pool, request, &err) || xt_host_request_settle(request, console, &err))
		return xt_arguments_refuse(syntax, &err, console);
	if (pool->manifest.host_count)
		return xt_status_of(xt_pool_record(pool, &log));
	if (request->host.nodes.names.count || request->host.live.prints ||
	    request->record.is_triggered)
		return run_host_session(request, &log, console);
	return xt_record_capture(&request->record, console);
}

int xt_command_record(int argc, char **argv, struct xt_console *console)
{
	static const struct xt_syntax syntax = {
		.command = "xentrail record",
		.operands = "[FILE | FOLDER]",
		.about =
			"Record Xen's trace buffers to FILE, or to stdout, until -T or a signal. With --on,\n"
			"record guests' probes too, to a new FOLDER. Run it as root in dom0. Sizes take K, M\n"
			"and G; times take ms, s, m and h.",
		.examples =
			"xentrail record -T 2s all.trace\n"
			"xentrail record -e sched -T 2s --rotate-time 500ms --keep-parts 3 s.zst\n"
			"xentrail record --on web,db,dom0 -p 'kprobe:tcp_sendmsg(size=arg2) /size > 100/' -T 1 out",
		.manual = "xentrail-record(1) and xentrail-nodes(1)",
	};
	struct xt_host_request request;
	struct xt_pool_options pool = { .session = &request.record.session,
					.nodes = &request.host.nodes,
					.flush = flush };
	const struct xt_option rows[] = {
		{ 0, "host", "HOST,...", "record on these hosts through ssh, into a folder",
		  .parse = add_hosts, .context = &pool.manifest },
		{ 0, "host-timeout", "TIME", "how long a host may be silent (30s)",
		  .ns = &pool.timeout_ns, .min = 1 },
		{ 0 },
	};

	xt_host_request_init(&request);
	forward_to_hosts(request.table, &pool.words);
	xt_options_add(request.table, rows);

	int status = xt_arguments_read(&syntax, request.table, argc, argv, console);
	if (status == XT_PROCEED)
		status = run(&request, &pool, &syntax, console);
	xt_host_request_release(&request);
	xt_pool_manifest_release(&pool.manifest);
	xt_words_release(&pool.words);
	return status;
}
