/* `xentrail home`: the daemon, in the foreground or not. */
#include "dom0/cli/arguments.h"
#include "dom0/cli/commands.h"
#include "dom0/cli/session_console.h"
#include "dom0/session/daemon/daemon.h"

static int refuse_operand(XT_UNUSED void *unused, const char *text, struct xt_error *err)
{
	return XT_FAIL_USAGE(err, "it takes no \"%s\"; `xentrail start` starts a session", text);
}

int xt_command_home(int argc, char **argv, struct xt_console *console)
{
	static const struct xt_syntax syntax = {
		.command = "xentrail home",
		.operands = "",
		.about =
			"Run the daemon that `xentrail start` hands sessions to. It traces nothing by itself.\n"
			"SIGTERM ends its sessions, and then the daemon.",
		.examples = "xentrail home --background --ready-file home.pid",
		.manual = "xentrail-home(1)",
	};
	struct xt_log log = xt_console_make_log(console, false);
	const char *ready_path = NULL;
	bool in_background = false;
	const struct xt_option options[] = {
		{ 0, "background", NULL, "return once it is ready, and leave it running",
		  .flag = &in_background },
		{ 0, "ready-file", "FILE", "write the pid here once it is ready",
		  .text = &ready_path },
		{ 'v', "verbose", NULL, "say more", .flag = &log.verbose },
		{ 0, XT_OPERANDS, .parse = refuse_operand },
		{ 0 },
	};

	int status = xt_arguments_read(&syntax, options, argc, argv, console);
	return status == XT_PROCEED ? xt_status_of(xt_daemon_run(ready_path, in_background, &log))
				    : status;
}
