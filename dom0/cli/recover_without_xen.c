/* `xentrail recover` as XEN=0 builds it: for dumps, and not for flight recorders. */
#include "dom0/cli/commands.h"
#include "dom0/cli/recover_dump.h"

static const struct xt_option table[] = {
	XT_SAVING_OPTIONS,
	{ 0 },
};

static int apply(void *context, int key, const char *value, struct xt_error *err)
{
	struct xt_dump_request *request = context;

	if (key == XT_KEY_DUMP || key == XT_KEY_FRAME)
		return xt_dump_request_apply(request, key, value, err);
	return xt_saving_apply(&request->saving, key, value, err);
}

int xt_command_recover(int argc, char **argv, struct xt_console *console)
{
	static const struct xt_syntax syntax = {
		.command = "xentrail recover",
		.operands = "--dump CORE FILE",
		.about =
			"Save the records that are in Xen's rings in a dump of a crashed host's memory.",
		.examples = "xentrail recover --dump vmcore crash.trace",
		.manual = "xentrail(1)",
		.options = xt_dump_options,
		.shared_options = table,
		.apply = apply,
	};
	struct xt_dump_request request = { .saving = XT_SAVING_DEFAULTS };
	struct xt_error err;

	enum xt_parse_outcome outcome = xt_arguments_parse(&syntax, argc, argv, &request, console);
	if (outcome != XT_PARSED)
		return xt_arguments_status(outcome);
	if (request.dump || request.frame)
		return xt_recover_dump(&request, &syntax, console);
	xt_error_set(
		&err, "built-without-xen",
		"this xentrail was built with XEN=0, and recovers only with --dump; a flight recorder needs a full build");
	return xt_console_fail(console, &err);
}
