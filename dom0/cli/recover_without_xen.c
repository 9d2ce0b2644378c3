/* `xentrail recover` as XEN=0 builds it: for dumps, and not for flight recorders. */
#include "dom0/cli/commands.h"
#include "dom0/cli/saving.h"

int xt_command_recover(int argc, char **argv, struct xt_console *console)
{
	static const struct xt_syntax syntax = {
		.command = "xentrail recover",
		.operands = "--dump CORE FILE",
		.about =
			"Save the records that are in Xen's rings in a dump of a crashed host's memory.",
		.examples = "xentrail recover --dump vmcore crash.trace",
		.manual = "xentrail(1)",
	};
	struct xt_option table[XT_MAX_OPTIONS] = { 0 };
	struct xt_dump_request request = { 0 };
	struct xt_error err;

	xt_dump_add_options(&request, table);
	xt_saving_add_options(&request.saving, table);

	int status = xt_arguments_read(&syntax, table, argc, argv, console);
	if (status != XT_PROCEED)
		return status;
	if (request.dump || request.frame)
		return xt_recover_dump(&request, &syntax, console);
	xt_error_set(
		&err, "built-without-xen",
		"this xentrail was built with XEN=0, and recovers only with --dump; a flight recorder needs a full build");
	return xt_console_fail(console, &err);
}
