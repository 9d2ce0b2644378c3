/* `xentrail record`: a plain capture, or a session that needs a conductor. */
#include <stdio.h>

#include "dom0/cli/commands.h"
#include "dom0/cli/conductor.h"

static int run(struct xt_host_options *options, const struct xt_syntax *syntax,
	       struct xt_console *console)
{
	struct xt_notes notes = xt_console_notes(console);
	struct xt_error err;

	if (options->record.wants_version) {
		puts("xentrail " XT_VERSION);
		return XT_EXIT_DONE;
	}
	if (xt_host_options_settle(options, &notes, &err))
		return xt_arguments_refuse(syntax, &err, console);
	if (options->node_count || options->is_live || xt_host_options_have_triggers(options))
		return xt_conduct(options, console);
	return xt_record_capture(&options->record, console);
}

int xt_command_record(int argc, char **argv, struct xt_console *console)
{
	struct xt_host_options options = xt_host_defaults();
	struct xt_syntax syntax = xt_host_syntax();

	enum xt_parse_outcome outcome = xt_arguments_parse(&syntax, argc, argv, &options, console);
	int status = outcome == XT_PARSED ? run(&options, &syntax, console)
					  : xt_arguments_status(outcome);
	xt_host_options_release(&options);
	return status;
}
