/* `xentrail start`: have the daemon run `xentrail record`. */

#include "dom0/cli/start.h"
#include "dom0/cli/commands.h"
#include "dom0/cli/host_options.h"
#include "dom0/session/daemon/proto.h"

int xt_start_session(const char *kind, char *const *words, size_t count, const char *name,
		     struct xt_console *console)
{
	struct xt_error err;
	uint64_t id = 0;

	int result = xt_daemon_proto_start(kind, words, count, xt_console_log, console, &id, &err);
	if (result < 0)
		return xt_console_fail(console, &err);
	if (result)
		return result == XT_EXIT_USAGE ? XT_EXIT_USAGE : XT_EXIT_FAILED;
	xt_print_line("%s", xt_session_label(name, (pid_t)id).text);
	return XT_EXIT_DONE;
}

/* These would name the session's own files, and not those of the shell that it was typed in. */
static bool names_descriptor(const char *path)
{
	static const char *const prefixes[] = { "/dev/std", "/dev/fd/", "/proc/self/" };

	for (size_t i = 0; i < XT_COUNT(prefixes); i++) {
		if (strncmp(path, prefixes[i], strlen(prefixes[i])) == 0)
			return true;
	}
	return strcmp(path, "-") == 0;
}

/* What `record` can do only beside its user. */
static int refuse_attended(const struct xt_host_options *options, struct xt_error *err)
{
	const char *path = options->session->path;

	if (!path || names_descriptor(path))
		return XT_FAIL_USAGE(
			err,
			"name a file or folder to record to, since the session outlives this command's stdout");
	if (options->live.prints)
		return XT_FAIL_USAGE(
			err,
			"--live prints to this command's stdout, which the session outlives; --follow pulls without printing");
	if (options->session->ready_path)
		return XT_FAIL_USAGE(
			err,
			"--ready-file is not needed, since `start` returns once recording has begun");
	return 0;
}

int xt_command_start(int argc, char **argv, struct xt_console *console)
{
	static const struct xt_syntax syntax = {
		.command = "xentrail start",
		.operands = "OUT",
		.about =
			"Have the daemon (`xentrail home`) run `xentrail record` with these options. It returns\n"
			"once the session is recording, and prints its name or id for `xentrail stop`.",
		.examples = "xentrail start --name sched --keep 10s -M 16M -e sched sched.trace",
		.manual = "xentrail-home(1), xentrail-record(1) and xentrail-nodes(1)",
	};
	struct xt_host_request request;
	struct xt_error err;

	xt_host_request_init(&request);
	int status = xt_arguments_read(&syntax, request.table, argc, argv, console);
	xt_host_request_release(&request);
	if (status != XT_PROCEED)
		return status;
	if (request.record.wants_version) {
		xt_print_line("xentrail " XT_VERSION);
		return XT_EXIT_DONE;
	}
	if (refuse_attended(&request.host, &err))
		return xt_arguments_refuse(&syntax, &err, console);
	return xt_start_session("start", argv + 1, argc - 1, request.record.name, console);
}
