/* A capture of the hypervisor alone: `xentrace`, and `xentrail record` without nodes. */
#include <stdio.h>

#include "dom0/cli/commands.h"
#include "dom0/cli/record_options.h"
#include "dom0/session/registry.h"
#include "dom0/session/session.h"

/* Without a terminal, progress only goes to the session registry, and is not worth many wake-ups.
 */
#define UNSEEN_PROGRESS_NS (2 * XT_NS_PER_S)

struct recording {
	struct xt_record_options options;
	struct xt_console *console;
	struct xt_session_registry *registry; /* or NULL */
	struct xt_error why_unlisted;
};

/* Scripts look for the stock xentrace's three lines. */
static void echo_masks(const struct xt_record_options *options, const struct xt_cpuset *cpus)
{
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

static void on_start(void *context, const struct xt_cpuset *cpus)
{
	struct recording *recording = context;
	struct xt_notes notes = xt_console_notes(recording->console);

	if (recording->options.is_drop_in)
		echo_masks(&recording->options, cpus);
	if (!recording->registry)
		xt_note(&notes, "not-listed", "%s; `xentrail sessions` will not show it",
			recording->why_unlisted.text);
	xt_session_registry_update(recording->registry, XT_SESSION_RECORDING, NULL);
}

static void on_progress(void *context, const char *line)
{
	struct recording *recording = context;

	xt_console_show_live(recording->console, line);
	xt_session_registry_update(recording->registry,
				   line ? XT_SESSION_RECORDING : XT_SESSION_STOPPING, line);
}

static void on_stop(void *context)
{
	const struct xt_record_options *options = &((struct recording *)context)->options;

	if (options->is_drop_in && options->session.flight_bytes)
		fputs("Dumping memory buffer.\n", stderr);
}

static int capture(struct recording *recording)
{
	const struct xt_record_options *options = &recording->options;
	struct xt_session_hooks hooks = {
		.started = on_start,
		.progress = on_progress,
		.stopped = on_stop,
		.context = recording,
		.progress_interval_ns = recording->console->is_terminal ? 0 : UNSEEN_PROGRESS_NS,
	};
	struct xt_log log;

	xt_log_init(&log, options->verbose, xt_console_log, recording->console);
	return xt_session_run(&options->session, &hooks, &log) ? XT_EXIT_FAILED : XT_EXIT_DONE;
}

static int run(struct recording *recording)
{
	struct xt_console *console = recording->console;
	const struct xt_session_options *session = &recording->options.session;
	struct xt_session_facts facts = {
		.name = recording->options.name,
		.output = session->path,
		.selection = session->selection,
		.is_flight_recorder = session->flight_bytes != 0,
	};

	int result = xt_session_registry_enter(XT_SESSION_REGISTRY_DIR, &facts,
					       &recording->registry, &recording->why_unlisted);
	if (xt_session_registry_is_refusal(&facts, result))
		return xt_console_fail(console, &recording->why_unlisted);
	console->copy = xt_session_registry_log;
	console->copy_context = recording->registry;

	int status = capture(recording);
	console->copy = NULL;
	xt_session_registry_leave(recording->registry, status);
	return status;
}

int xt_record_capture(const struct xt_record_options *options, struct xt_console *console)
{
	return run(&(struct recording){ *options, console });
}

int xt_command_xentrace(int argc, char **argv, struct xt_console *console)
{
	struct xt_record_options options = xt_record_defaults(true);
	struct xt_syntax syntax = xt_record_syntax(true);
	struct xt_notes notes = xt_console_notes(console);
	struct xt_error err;

	enum xt_parse_outcome outcome = xt_arguments_parse(&syntax, argc, argv, &options, console);
	if (outcome != XT_PARSED)
		return outcome == XT_HELPED ? XT_EXIT_DONE : XT_EXIT_FAILED;
	if (options.wants_version) {
		puts("xentrace v1.2");
		return XT_EXIT_DONE;
	}
	if (xt_record_options_settle(&options, &notes, &err) == 0)
		return xt_record_capture(&options, console);
	xt_arguments_refuse(&syntax, &err, console);
	return XT_EXIT_FAILED;
}
