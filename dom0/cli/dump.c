/* `xentrail dump`: the events, in time order. */
#include <unistd.h>

#include "dom0/cli/commands.h"
#include "dom0/cli/reading.h"
#include "dom0/export/export.h"

static int read_trace(void *context, struct xt_cursor *cursor, struct xt_error *err)
{
	struct xt_reading *reading = context;
	enum xt_line_style style = reading->as_csv    ? XT_LINES_CSV
				   : reading->as_json ? XT_LINES_JSON
						      : XT_LINES_TEXT;

	xt_reading_begin_streaming(reading);
	int result = xt_dump(cursor, style, STDOUT_FILENO, err);
	if (result == 0)
		xt_trace_explain_losses(cursor->trace, "each place has a \"lost\" event");
	return result;
}

int xt_command_dump(int argc, char **argv, struct xt_console *console)
{
	static const struct xt_syntax syntax = {
		.command = "xentrail dump",
		.operands = "FILE...",
		.about =
			"Print the events of all CPUs in time order, each with the vCPU that was running.\n" XT_ABOUT_FILES,
		.examples =
			"xentrail dump --from -0.5s --filter 'event == \"sched.wake\" && fields.domain == 0' sched.trace",
		.manual = "xentrail(1)",
	};
	struct xt_reading reading = { console };
	struct xt_option options[XT_MAX_OPTIONS] = {
		{ 0, "json", NULL, "print JSON, an object a line", .flag = &reading.as_json,
		  .parse = xt_reading_check_form, &reading },
		{ 0, "csv", NULL, "print CSV", .flag = &reading.as_csv,
		  .parse = xt_reading_check_form, &reading },
	};

	return xt_reading_main(&reading, &syntax, options, argc, argv, read_trace);
}
