/* `xentrail stop`: end sessions, and wait for their outputs. */
#include <inttypes.h>
#include <stdlib.h>

#include "dom0/cli/commands.h"
#include "dom0/cli/session_console.h"
#include "dom0/cli/start.h"
#include "dom0/session/watch.h"

static void print_end(const char *label, uint64_t status)
{
	xt_print_line("%s has ended with status %" PRIu64, label, status);
}

int xt_stop_sessions(const struct xt_session_list *listing, const struct xt_texts *words,
		     struct xt_console *console)
{
	struct xt_log log = xt_console_make_log(console, false);

	return xt_status_of(xt_sessions_stop(listing, words->list, words->count, print_end, &log));
}

int xt_command_stop(int argc, char **argv, struct xt_console *console)
{
	static const struct xt_syntax syntax = {
		.command = "xentrail stop",
		.operands = "[NAME|ID]...",
		.about =
			"End sessions, wait until their outputs are complete, and show their last messages.\n"
			"The status is 1 if any of them failed.",
		.examples = "xentrail stop sched",
		.manual = "xentrail-home(1)",
	};
	struct xt_notes notes = xt_console_notes(console);
	struct xt_session_list listing;
	struct xt_texts words = { 0 };
	struct xt_error err;
	bool all = false;
	const struct xt_option options[] = {
		{ 0, "all", NULL, "stop every session, however it was started", .flag = &all },
		{ 0, XT_OPERANDS, .texts = &words },
		{ 0 },
	};

	int status = xt_arguments_read(&syntax, options, argc, argv, console);
	if (status == XT_PROCEED && all == (words.count > 0)) {
		status = xt_usage(&syntax, console,
				  "give either the names or ids of sessions, or --all");
	} else if (status == XT_PROCEED) {
		status = xt_session_list_open(&listing, XT_SESSION_REGISTRY_DIR, &notes, &err)
				 ? xt_console_fail(console, &err)
				 : xt_stop_sessions(&listing, &words, console);
		xt_session_list_close(&listing);
	}
	free(words.list);
	return status;
}
