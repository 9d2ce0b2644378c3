/* `xentrail start`: have the daemon run `xentrail record`. */
#include <inttypes.h>
#include <limits.h>
#include <unistd.h>

#include "dom0/cli/commands.h"
#include "dom0/cli/host_options.h"
#include "dom0/cli/start.h"
#include "dom0/render/table.h"
#include "dom0/session/daemon/proto.h"
#include "formats/base/io.h"

enum {
	GO_ON = -1,
};

/* Returns an exit status, or GO_ON. */
static int take_answer(const struct xt_kv *packet, const char *name, struct xt_console *console)
{
	const char *text = xt_kv_borrow_text(packet, "text") ?: "";
	uint64_t number = 0;
	struct xt_error err;

	if (xt_kv_is(packet, "said"))
		xt_console_log(console, text);
	if (xt_kv_is(packet, "started") && xt_kv_get_number(packet, "id", &number)) {
		if (name)
			xt_print_line("%s", name);
		else
			xt_print_line("%" PRIu64, number);
		return XT_EXIT_DONE;
	}
	if (xt_kv_is(packet, "ended") && xt_kv_get_number(packet, "status", &number) && number)
		return number == XT_EXIT_USAGE ? XT_EXIT_USAGE : XT_EXIT_FAILED;
	if (xt_kv_is(packet, "ended"))
		xt_error_set(&err, "session-ended", "the session ended before it began to record");
	else if (xt_kv_is(packet, "failed"))
		xt_error_set(&err, xt_kv_borrow_text(packet, "tag") ?: "protocol", "%s", text);
	else
		return GO_ON;
	return xt_console_fail(console, &err);
}

static int await_answer(int socket, const char *name, struct xt_console *console)
{
	int status = GO_ON;

	while (status == GO_ON) {
		struct xt_kv packet;
		struct xt_error err;

		if (xt_daemon_proto_receive(socket, &packet, &err))
			status = xt_console_fail(console, &err);
		else
			status = take_answer(&packet, name, console);
		xt_kv_release(&packet);
	}
	return status;
}

int xt_start_order(const char *kind, char *const *words, size_t count, const char *name,
		   struct xt_console *console)
{
	char dir[PATH_MAX];
	struct xt_kv packet;
	struct xt_error err;

	if (!getcwd(dir, sizeof(dir))) {
		xt_error_set_errno(&err, "cannot-open", "cannot find the working folder");
		return xt_console_fail(console, &err);
	}
	if (xt_daemon_proto_compose_start(&packet, kind, dir, words, count, &err))
		return xt_console_fail(console, &err);

	int socket = xt_daemon_proto_connect(&err);
	if (socket < 0) {
		xt_kv_release(&packet);
		return xt_console_fail(console, &err);
	}
	/* If the daemon has hung up, receiving tells why. */
	int result = xt_daemon_proto_send(socket, &packet);
	int status;
	if (result && result != -EPIPE && result != -ECONNRESET) {
		errno = -result;
		xt_error_set_errno(&err, "no-daemon", "cannot write to the daemon");
		status = xt_console_fail(console, &err);
	} else {
		status = await_answer(socket, name, console);
	}
	xt_close(&socket);
	return status;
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
	const char *path = options->record.session.path;

	if (!path || names_descriptor(path))
		return XT_FAIL(
			err, EINVAL, "usage",
			"name a file or folder to record to, since the session outlives this command's stdout");
	if (options->is_live)
		return XT_FAIL(
			err, EINVAL, "usage",
			"--live prints to this command's stdout, which the session outlives; --follow pulls without printing");
	if (options->record.session.ready_path)
		return XT_FAIL(
			err, EINVAL, "usage",
			"--ready-file is not needed, since `start` returns once recording has begun");
	return 0;
}

static int start(const struct xt_host_options *options, const struct xt_syntax *syntax, int argc,
		 char **argv, struct xt_console *console)
{
	struct xt_error err;

	if (options->record.wants_version) {
		xt_print_line("xentrail " XT_VERSION);
		return XT_EXIT_DONE;
	}
	if (refuse_attended(options, &err))
		return xt_arguments_refuse(syntax, &err, console);
	return xt_start_order("start", argv + 1, argc - 1, options->record.name, console);
}

int xt_command_start(int argc, char **argv, struct xt_console *console)
{
	struct xt_host_options options = xt_host_defaults();
	struct xt_syntax syntax = xt_host_syntax();

	syntax.command = "xentrail start";
	syntax.operands = "OUT";
	syntax.about =
		"Have the daemon (`xentrail home`) run `xentrail record` with these options. It returns\n"
		"once the session is recording, and prints its name or id for `xentrail stop`.";
	syntax.examples = "xentrail start --name sched --keep 10s -M 16M -e sched sched.trace";
	syntax.manual = "xentrail-home(1), xentrail-record(1) and xentrail-nodes(1)";

	enum xt_parse_outcome outcome = xt_arguments_parse(&syntax, argc, argv, &options, console);
	int status = outcome == XT_PARSED ? start(&options, &syntax, argc, argv, console)
					  : xt_arguments_status(outcome);
	xt_host_options_release(&options);
	return status;
}
