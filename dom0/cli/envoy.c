/* `xentrail envoy`: the remote helper of `record --host`. */
#include <unistd.h>

#include "dom0/cli/arguments.h"
#include "dom0/cli/commands.h"
#include "dom0/session/pool/remote_helper.h"

static int refuse(XT_UNUSED void *unused, XT_UNUSED const char *text, struct xt_error *err)
{
	return XT_FAIL_USAGE(err, "`envoy` is only for `record --host` to run through ssh");
}

int xt_command_helper(int argc, char **argv, struct xt_console *console)
{
	static const struct xt_syntax syntax = {
		.command = "xentrail envoy",
		.operands = "",
		.about =
			"Serve `xentrail record --host`, which runs this on each host through ssh. Given no\n"
			"input, it prints the version of its protocol and ends.",
		.examples = "xentrail envoy </dev/null",
		.manual = "xentrail-nodes(1)",
	};
	static const struct xt_option options[] = { { 0, XT_OPERANDS, .parse = refuse }, { 0 } };
	struct xt_error err;

	int status = xt_arguments_read(&syntax, options, argc, argv, console);
	if (status != XT_PROCEED)
		return status;
	if (isatty(STDIN_FILENO) ? refuse(NULL, NULL, &err) : xt_remote_helper_serve(&err))
		return xt_arguments_fail(&syntax, &err, console);
	return XT_EXIT_DONE;
}
