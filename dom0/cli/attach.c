/* `xentrail attach`: what gdb runs to reach a halted thread. */
#include <unistd.h>

#include "dom0/cli/arguments.h"
#include "dom0/cli/commands.h"
#include "dom0/cli/session_console.h"
#include "dom0/debug/attach.h"

static int take_word(void *context, const char *value, struct xt_error *err)
{
	const char **word = context;

	if (*word)
		return XT_FAIL_USAGE(err, "give one breakpoint; each needs its own gdb");
	*word = value;
	return 0;
}

int xt_command_attach(int argc, char **argv, struct xt_console *console)
{
	static const struct xt_syntax syntax = {
		.command = "xentrail attach",
		.operands = "[ID]",
		.about = "Give gdb the thread that a breakpoint has halted. gdb runs this itself.",
		.examples =
			"gdb -batch -ex 'target remote | xentrail attach mine' -ex continue -ex 'print *order'",
		.manual = "xentrail-break(1)",
	};
	struct xt_log log = xt_console_make_log(console, false);
	const char *word = NULL;
	const struct xt_option options[] = {
		{ 0, XT_OPERANDS, .parse = take_word, .context = &word }, { 0 }
	};
	struct xt_error err;

	int status = xt_arguments_read(&syntax, options, argc, argv, console);
	if (status != XT_PROCEED)
		return status;
	if (isatty(STDIN_FILENO) || isatty(STDOUT_FILENO))
		return xt_usage(
			&syntax, console,
			"this speaks only to gdb; run: gdb -ex 'target remote | xentrail attach %.64s'",
			word ?: "ID");
	return xt_attach(word, &log, &err) ? xt_console_fail(console, &err) : XT_EXIT_DONE;
}
