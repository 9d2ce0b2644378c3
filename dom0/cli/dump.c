/* `xentrail dump`: the events, in time order. */
#include <unistd.h>

#include "dom0/cli/commands.h"
#include "dom0/cli/reading.h"
#include "dom0/export/dump.h"

enum {
	KEY_CSV = XT_KEY_OF_COMMAND,
};

struct request {
	struct xt_reading reading;
	bool as_csv;
};

static int answer(struct xt_reading *reading, struct xt_cursor *cursor, struct xt_error *err)
{
	const struct request *request = (const struct request *)reading;
	enum xt_line_style style = request->as_csv    ? XT_LINES_CSV
				   : reading->as_json ? XT_LINES_JSON
						      : XT_LINES_TEXT;

	xt_reading_begin_streaming(reading);
	int result = xt_dump(cursor, style, STDOUT_FILENO, err);
	if (result == 0)
		xt_trace_explain_losses(cursor->trace, "each place has a \"lost\" event");
	return result;
}

static int apply(void *context, int key, const char *value, struct xt_error *err)
{
	struct request *request = context;

	request->as_csv |= key == KEY_CSV;
	if (xt_reading_apply(&request->reading, key, value, err))
		return -EINVAL;
	if (request->as_csv && request->reading.as_json)
		return XT_FAIL(err, EINVAL, "usage", "give either --json or --csv");
	return 0;
}

int xt_command_dump(int argc, char **argv, struct xt_console *console)
{
	static const struct xt_option options[] = {
		{ XT_KEY_JSON, "json", NULL, "print JSON, an object a line", false },
		{ KEY_CSV, "csv", NULL, "print CSV", false },
		{ 0 },
	};
	static const struct xt_syntax syntax = {
		.command = "xentrail dump",
		.operands = "FILE...",
		.about =
			"Print the events of all CPUs in time order, each with the vCPU that was running.\n" XT_ABOUT_FILES,
		.examples =
			"xentrail dump --from -0.5s --filter 'event == \"sched.wake\" && fields.domain == 0' sched.trace",
		.manual = "xentrail(1)",
		.options = options,
		.shared_options = xt_reading_options,
		.apply = apply,
	};
	struct request request = { .reading.console = console };

	return xt_reading_main(&request.reading, &syntax, argc, argv, answer);
}
