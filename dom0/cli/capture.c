/* A capture of the hypervisor alone: `xentrace`, and `xentrail record` without nodes. */
#include <stdio.h>

#include "dom0/cli/record_options.h"
#include "dom0/cli/session_console.h"
#include "dom0/session/session.h"

/* Without a terminal, progress goes only to the registry, and is not worth many wake-ups. */
#define UNSEEN_PROGRESS_NS (2 * XT_NS_PER_S)

struct recording {
	const struct xt_record_options *options;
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

	if (recording->options->session.is_drop_in)
		echo_masks(recording->options, cpus);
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
	const struct xt_record_options *options = ((struct recording *)context)->options;

	if (options->session.is_drop_in && options->session.flight_bytes)
		fputs("Dumping memory buffer.\n", stderr);
}

int xt_record_capture(const struct xt_record_options *options, struct xt_console *console)
{
	struct recording recording = { options, console };
	struct xt_log log = xt_console_make_log(console, options->verbose);
	const struct xt_session_hooks hooks = { on_start, on_progress, on_stop, &recording,
						console->is_terminal ? 0 : UNSEEN_PROGRESS_NS };
	const struct xt_session_facts facts = xt_record_options_describe(options);

	int result = xt_console_enter_registry(console, &facts, &recording.registry,
					       &recording.why_unlisted);
	if (xt_session_registry_is_refusal(&facts, result))
		return xt_console_fail(console, &recording.why_unlisted);
	result = xt_session_run(&options->session, &hooks, &log);
	return xt_console_leave_registry(console, xt_status_of(result == 0));
}
