/* `xentrail record`, and the same under the name `xentrace`. */
#include <stdio.h>

#include "dom0/cli/commands.h"
#include "dom0/cli/record_options.h"
#include "dom0/home/session.h"

struct recording {
	struct xt_record_options options;
	struct xt_console *console;
};

/* Scripts look for the stock xentrace's three lines. */
static void echo_masks(void *context, const struct xt_cpuset *cpus)
{
	const struct xt_record_options *options = &((struct recording *)context)->options;
	const struct xt_event_choice *events = &options->events;
	struct xt_buffer mask = { 0 };

	if (events->mask || events->selection)
		fprintf(stderr, "change evtmask to 0x%x\n", xt_event_choice_stock_mask(events));
	if (options->session.cpus) {
		xt_cpuset_format_mask(cpus, &mask);
		fprintf(stderr, "change cpumask to %s\n", xt_buffer_borrow_text(&mask));
		xt_buffer_release(&mask);
	}
}

static void echo_dump(void *context)
{
	if (((struct recording *)context)->options.session.flight_bytes)
		fputs("Dumping memory buffer.\n", stderr);
}

static void show_progress(void *context, const char *line)
{
	xt_console_show_live(((struct recording *)context)->console, line);
}

static int run(struct recording *recording)
{
	const struct xt_record_options *options = &recording->options;
	struct xt_session_hooks hooks = {
		.started = options->is_drop_in ? echo_masks : NULL,
		.progress = recording->console->is_terminal ? show_progress : NULL,
		.stopped = options->is_drop_in ? echo_dump : NULL,
		.context = recording,
	};
	struct xt_log log;

	xt_log_init(&log, options->verbose, xt_console_say, recording->console);
	return xt_session_run(&options->session, &hooks, &log) ? XT_EXIT_FAILED : XT_EXIT_DONE;
}

static int record(bool is_drop_in, int argc, char **argv, struct xt_console *console)
{
	struct recording recording = { xt_record_defaults(is_drop_in), console };
	struct xt_syntax syntax = xt_record_syntax(is_drop_in);
	struct xt_notes notes = xt_console_notes(console);
	struct xt_error err;

	enum xt_parse_outcome outcome =
		xt_arguments_parse(&syntax, argc, argv, &recording.options, console);
	if (outcome == XT_HELPED_SHORT && is_drop_in)
		return XT_EXIT_FAILED;
	if (outcome != XT_PARSED)
		return xt_arguments_status(outcome);
	if (recording.options.wants_version) {
		puts(is_drop_in ? "xentrace v1.2" : "xentrail " XT_VERSION);
		return XT_EXIT_DONE;
	}
	if (xt_record_options_settle(&recording.options, &notes, &err))
		return xt_arguments_refuse(&syntax, &err, console);
	return run(&recording);
}

int xt_command_record(int argc, char **argv, struct xt_console *console)
{
	return record(false, argc, argv, console);
}

int xt_command_xentrace(int argc, char **argv, struct xt_console *console)
{
	return record(true, argc, argv, console) == XT_EXIT_DONE ? XT_EXIT_DONE : XT_EXIT_FAILED;
}
