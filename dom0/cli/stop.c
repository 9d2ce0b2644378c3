/* `xentrail stop`: end sessions, and wait for their outputs. */
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>

#include "dom0/cli/arguments.h"
#include "dom0/cli/commands.h"
#include "dom0/cli/session_watch.h"
#include "dom0/cli/start.h"
#include "dom0/render/table.h"

enum {
	KEY_ALL = XT_KEY_LONG_ONLY,
};

struct stopping {
	const char **words;
	size_t word_count;
	bool all;

	struct xt_console *console;
	struct xt_session_list listing;
	/* By a session's place in the listing. */
	bool is_awaited[XT_SESSION_REGISTRY_SLOTS];
	struct xt_session_watch watches[XT_SESSION_REGISTRY_SLOTS];
	int status;
};

static const struct xt_option table[] = {
	{ KEY_ALL, "all", NULL, "stop every session, however it was started", false },
	{ 0 },
};

static int apply(void *context, int key, const char *value, struct xt_error *err)
{
	struct stopping *stopping = context;

	if (key == KEY_ALL) {
		stopping->all = true;
		return 0;
	}

	const char **word = xt_array_grow(&stopping->words, stopping->word_count, sizeof(*word));
	if (!word)
		return XT_FAIL_MEMORY(err);
	*word = value;
	stopping->word_count++;
	return 0;
}

static int choose(struct stopping *stopping, struct xt_error *err)
{
	const struct xt_session_list *listing = &stopping->listing;

	for (size_t i = 0; i < listing->count; i++)
		stopping->is_awaited[i] = stopping->all;
	for (size_t i = 0; i < stopping->word_count; i++) {
		const struct xt_listed *session =
			xt_session_list_find(listing, stopping->words[i], err);

		if (!session) {
			xt_error_prefix(err, "nothing was stopped");
			return -ESRCH;
		}
		stopping->is_awaited[session - listing->sessions] = true;
	}
	return 0;
}

/* Returns whether there is an end to wait for. */
static bool ask(struct stopping *stopping, size_t index)
{
	const struct xt_session_list *listing = &stopping->listing;
	const struct xt_listed *session = &listing->sessions[index];
	struct xt_notes notes = xt_console_notes(stopping->console);
	struct xt_session_watch *watch = &stopping->watches[index];
	struct xt_error err;

	*watch = (struct xt_session_watch){ listing, session, stopping->console };
	if (xt_session_watch_open(watch, &err)) {
		notes.deliver(notes.context, &err);
		xt_session_watch_close(watch);
		return false;
	}

	int result = xt_session_list_signal(listing, session, SIGTERM, &err);
	/* It may be suspended, as by Ctrl-Z. */
	if (result == 0)
		result = xt_session_list_signal(listing, session, SIGCONT, &err);
	if (result == 0 || result == -ESRCH)
		return true;
	stopping->status = xt_console_fail(stopping->console, &err);
	xt_session_watch_close(watch);
	return false;
}

static void report_end(struct stopping *stopping, const struct xt_session_watch *watch)
{
	struct xt_session_label label = xt_listed_label(watch->session);
	struct xt_error err;

	if (!watch->follower.has_status) {
		xt_error_set(
			&err, "session-died",
			"session %s was killed, or gave up on its output, which may be incomplete",
			label.text);
		stopping->status = xt_console_fail(stopping->console, &err);
		return;
	}
	xt_print_line("%s has ended with status %" PRIu64, label.text, watch->follower.status);
	if (watch->follower.status)
		stopping->status = XT_EXIT_FAILED;
}

static void stop_chosen(struct stopping *stopping)
{
	size_t awaited = 0;

	for (size_t i = 0; i < stopping->listing.count; i++) {
		stopping->is_awaited[i] = stopping->is_awaited[i] && ask(stopping, i);
		awaited += stopping->is_awaited[i];
	}
	while (awaited) {
		xt_session_watch_pause();
		for (size_t i = 0; i < stopping->listing.count; i++) {
			if (!stopping->is_awaited[i] ||
			    xt_session_watch_look(&stopping->watches[i]))
				continue;
			report_end(stopping, &stopping->watches[i]);
			xt_session_watch_close(&stopping->watches[i]);
			stopping->is_awaited[i] = false;
			awaited--;
		}
	}
}

static int run(struct stopping *stopping)
{
	struct xt_notes notes = xt_console_notes(stopping->console);
	struct xt_error err;

	if (xt_session_list_open(&stopping->listing, XT_SESSION_REGISTRY_DIR, &notes, &err) ||
	    choose(stopping, &err))
		stopping->status = xt_console_fail(stopping->console, &err);
	else if (!stopping->listing.count)
		xt_console_log(stopping->console, "no session is running");
	else
		stop_chosen(stopping);
	xt_session_list_close(&stopping->listing);
	return stopping->status;
}

int xt_stop_sessions(const char **words, size_t count, struct xt_console *console)
{
	return run(&(struct stopping){ words, count, .console = console });
}

static int check_and_run(const struct xt_syntax *syntax, struct stopping *stopping)
{
	struct xt_error err;

	if (stopping->all != (stopping->word_count > 0))
		return run(stopping);
	xt_error_set(&err, "usage", "give either the names or ids of sessions, or --all");
	return xt_arguments_refuse(syntax, &err, stopping->console);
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
		.options = table,
		.apply = apply,
	};
	struct stopping stopping = { .console = console };

	enum xt_parse_outcome outcome = xt_arguments_parse(&syntax, argc, argv, &stopping, console);
	int status = outcome == XT_PARSED ? check_and_run(&syntax, &stopping)
					  : xt_arguments_status(outcome);
	free(stopping.words);
	return status;
}
