/* `xentrail info`: what a trace holds, and what it says about itself. */
#include "dom0/render/info.h"
#include "dom0/cli/commands.h"
#include "dom0/cli/reading.h"

enum {
	EARLY_RECEIVES_SHOWN = 10,
};

static int read_trace(void *reading, struct xt_cursor *cursor, struct xt_error *err)
{
	struct xt_answer *answer = xt_reading_begin_answer(reading, false);
	struct xt_totals traffic = { .most_extremes = EARLY_RECEIVES_SHOWN };

	int result = xt_reading_print(reading, answer,
				      xt_render_info(answer, cursor, &traffic, err), err);
	if (result == 0)
		xt_explain_early_receives(cursor->trace, &traffic);
	xt_totals_release(&traffic);
	return result;
}

int xt_command_info(int argc, char **argv, struct xt_console *console)
{
	static const struct xt_syntax syntax = {
		.command = "xentrail info",
		.operands = "FILE...",
		.about =
			"Say what a trace holds: its records, losses and length, and the host, domains and\n"
			"crashes that it describes; and of a recording, its nodes.\n" XT_ABOUT_FILES,
		.examples = "xentrail info sched.trace",
		.manual = "xentrail(1)",
	};
	struct xt_reading reading = { console };
	struct xt_option options[XT_MAX_OPTIONS] = {
		{ 0, "json", NULL, "print JSON", .flag = &reading.as_json },
	};

	return xt_reading_main(&reading, &syntax, options, argc, argv, read_trace);
}
