/* `xentrail snapshot` and `xentrail recover`: saving a flight recorder from outside its session. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "dom0/cli/arguments.h"
#include "dom0/cli/commands.h"
#include "dom0/cli/recover_dump.h"
#include "dom0/cli/session_watch.h"
#include "dom0/collect/flight.h"
#include "dom0/collect/move.h"
#include "dom0/render/table.h"
#include "dom0/ringd/control.h"
#include "dom0/session/summary.h"
#include "formats/base/signals.h"
#include "formats/base/units.h"

enum {
	KEY_PID = XT_KEY_LONG_ONLY,
	KEY_LIST,
	KEY_RING_DIR,
	KEY_SESSION,
};

struct args {
	bool wants_alive; /* a snapshot, not a recovery */
	const char *dir;
	bool dir_was_given;
	const char *session;
	uint64_t pid;
	bool only_list;
	struct xt_saving saving;
	struct xt_dump_request from_dump;
	struct xt_log log;
	struct xt_notes notes;

	struct xt_session_list listing;
	/* The whole-host sessions that are meant. They save themselves. */
	const struct xt_listed *wholes[XT_SESSION_REGISTRY_SLOTS];
	size_t whole_count;
};

static const struct xt_option table[] = {
	{ KEY_PID, "pid", "PID", "which collector's, if there are several", false },
	{ KEY_LIST, "list", NULL, "only list the flight recorders", false },
	XT_SAVING_OPTIONS,
	{ KEY_RING_DIR, "ring-dir", "DIR",
	  "where the collector was told to keep it (" XT_FLIGHT_DIR ")", false },
	{ 0 },
};

static const struct xt_option snapshot_table[] = {
	{ KEY_SESSION, "session", "NAME|ID", "which session's, if there are several", false },
	{ 0 },
};

static int apply(void *context, int key, const char *value, struct xt_error *err)
{
	struct args *args = context;

	switch (key) {
	case KEY_PID:
		return xt_parse_count(value, &args->pid, err);
	case XT_KEY_DUMP:
	case XT_KEY_FRAME:
		return xt_dump_request_apply(&args->from_dump, key, value, err);
	case KEY_LIST:
		args->only_list = true;
		break;
	case KEY_RING_DIR:
		args->dir = value;
		args->dir_was_given = true;
		break;
	case KEY_SESSION:
		args->session = value;
		break;
	default:
		return xt_saving_apply(&args->saving, key, value, err);
	}
	return 0;
}

static int print_list(const struct xt_recorder *recorders, size_t count, struct xt_error *err)
{
	struct xt_table list = { .alignments = "rlrrl" };

	xt_table_add_headings(&list, "PID STATE HOLDS MEMORY OUTPUT");
	for (size_t i = 0; i < count; i++) {
		xt_table_add(&list, "%" PRIu64, recorders[i].pid);
		xt_table_add(&list, "%s", recorders[i].is_alive ? "recording" : "dead");
		xt_table_add(&list, "%s", xt_format_duration(recorders[i].held_ns).text);
		xt_table_add(&list, "%s", xt_format_size(recorders[i].memory_bytes).text);
		xt_table_add(&list, "%s", *recorders[i].output ? recorders[i].output : "-");
	}
	return xt_table_print(&list) ? XT_FAIL_MEMORY(err) : 0;
}

static int fail_for_none(const struct args *args, size_t of_other_kind, struct xt_error *err)
{
	const char *remedy = args->wants_alive
				     ? "start one with `xentrail record -M 64M FILE`"
				     : "a reboot empties it, and --ring-dir names another folder";
	char whose[48] = "";

	if (args->session)
		remedy = "give the --ring-dir that the session was given";
	else if (of_other_kind)
		remedy = args->wants_alive
				 ? "use `xentrail recover` for one whose collector died"
				 : "use `xentrail snapshot` for one that is still recording";
	else if (geteuid() != 0)
		remedy = "run this as root";
	if (args->pid)
		snprintf(whose, sizeof(whose), " of pid %" PRIu64, args->pid);
	return XT_FAIL(err, ENOENT, "no-recorder", "%s has no %s flight recorder%s; %s", args->dir,
		       args->wants_alive ? "running" : "dead", whose, remedy);
}

static int resolve_session(struct args *args, struct xt_error *err)
{
	const struct xt_listed *session = xt_session_list_find(&args->listing, args->session, err);

	if (!session)
		return -ESRCH;
	if (!session->is_flight_recorder)
		return XT_FAIL(
			err, EINVAL, "not-a-recorder",
			"session %s writes as it goes, and has nothing to save; -M or --keep makes a flight recorder",
			args->session);
	args->pid = session->pid;
	return 0;
}

static bool has_recorder(const struct xt_listed *session, const struct xt_recorder *recorders,
			 size_t count)
{
	for (size_t i = 0; i < count; i++) {
		if (recorders[i].is_alive && recorders[i].pid == session->collector_pid)
			return true;
	}
	return false;
}

static int choose_wholes(struct args *args, const struct xt_recorder *recorders, size_t count,
			 struct xt_error *err)
{
	if (args->session && resolve_session(args, err))
		return -ESRCH;

	for (size_t i = 0; i < args->listing.count; i++) {
		const struct xt_listed *session = &args->listing.sessions[i];
		bool is_meant = !args->dir_was_given || has_recorder(session, recorders, count);

		if (args->pid)
			is_meant = args->pid == (uint64_t)session->pid;
		if (is_meant && session->is_complete_host && session->is_flight_recorder)
			args->wholes[args->whole_count++] = session;
	}
	return 0;
}

static bool is_part_of_whole(const struct args *args, const struct xt_recorder *recorder)
{
	for (size_t i = 0; i < args->whole_count; i++) {
		if (has_recorder(args->wholes[i], recorder, 1))
			return true;
	}
	return false;
}

/* Move the recorders that are meant to the front, and count only those. */
static int choose(const struct args *args, struct xt_recorder *recorders, size_t *count,
		  struct xt_error *err)
{
	size_t chosen = 0;
	size_t of_other_kind = 0;

	for (size_t i = 0; i < *count; i++) {
		if ((args->pid && recorders[i].pid != args->pid) ||
		    is_part_of_whole(args, &recorders[i]))
			continue;
		if (recorders[i].is_alive == args->wants_alive)
			recorders[chosen++] = recorders[i];
		else
			of_other_kind++;
	}
	*count = chosen;
	chosen += args->whole_count;
	if (!chosen)
		return fail_for_none(args, of_other_kind, err);
	if (chosen > 1 && args->saving.path)
		return XT_FAIL(
			err, EINVAL, "several-recorders",
			"there are %zu flight recorders; choose one with --pid (see --list)%s, or give no file to save each beside its own",
			chosen, args->wants_alive ? " or --session" : "");
	return 0;
}

static bool is_empty_file(const char *path)
{
	struct stat file;

	return stat(path, &file) == 0 && S_ISREG(file.st_mode) && file.st_size == 0;
}

static int open_output(const struct args *args, const struct xt_recorder *recorder,
		       struct xt_output *output, struct xt_error *err)
{
	if (args->saving.path)
		return xt_saving_open(&args->saving, recorder->path, output, err);
	if (!*recorder->output)
		return XT_FAIL(
			err, EINVAL, "no-name",
			"pid %" PRIu64
			" was not recording to a file, so give its --pid and a name to save to",
			recorder->pid);

	output->options = args->saving.output;
	output->options.compress |= recorder->compress;
	/* A dead collector left its file empty, and that is where its user will look. */
	if (!recorder->is_alive && is_empty_file(recorder->output) &&
	    xt_target_open(&output->target, recorder->output, err) == 0)
		return 0;
	return xt_target_open_numbered(&output->target, recorder->output,
				       recorder->is_alive ? "snap" : "recovered", err);
}

static int save(struct args *args, const struct xt_recorder *recorder, struct xt_error *err)
{
	struct xt_snapshot snapshot = { 0 };
	struct xt_output output = { .target.fd = -1 };

	int result = open_output(args, recorder, &output, err)
			     ?: xt_snapshot_take(&snapshot, recorder->path, err);
	if (!args->saving.describe)
		snapshot.description.len = 0;
	if (result == 0)
		result = xt_snapshot_save(&snapshot, &output, err);
	xt_target_abandon(&output.target);

	if (result == 0 || output.written.records)
		xt_summary_of_snapshot(&args->log, &output, snapshot.cpu_khz);
	if (result == 0 && !args->saving.path)
		xt_print_line("%s", output.target.name);
	if (result == 0 && !recorder->is_alive && unlink(recorder->path))
		result = XT_FAIL_ERRNO(err, "cannot-remove", "it is saved, but %s remains",
				       recorder->path);
	xt_snapshot_release(&snapshot);
	return result;
}

static int check_whole(const struct args *args, const struct xt_listed *session,
		       struct xt_error *err)
{
	if (args->saving.output.compress || !args->saving.describe ||
	    args->saving.output.reserve_bytes != XT_DEFAULT_RESERVE_BYTES)
		xt_note(&args->notes, "no-effect",
			"session %s records the whole host, and saves by its own options, not by -z, -r or --no-describe",
			xt_listed_label(session).text);
	if (args->saving.path && strcmp(args->saving.path, "-") == 0)
		return XT_FAIL(
			err, EINVAL, "not-a-file",
			"session %s records the whole host, so its snapshot is a folder; name one",
			xt_listed_label(session).text);
	return args->saving.path ? xt_move_check(args->saving.path, err) : 0;
}

static int save_whole(struct args *args, const struct xt_listed *session,
		      struct xt_console *console, struct xt_error *err)
{
	struct xt_session_watch watch = { &args->listing, session, console };
	struct xt_buffer path = { 0 };

	int result = check_whole(args, session, err);
	if (result)
		return result;
	result = xt_session_watch_open(&watch, err);
	if (result == 0)
		result = xt_session_watch_snapshot(&watch, &path, err);
	if (result == 0 && args->saving.path) {
		result = xt_move_dir(xt_buffer_borrow_text(&path), args->saving.path, err);
		if (result)
			xt_error_prefix(err, "the snapshot is saved");
	}
	if (result == 0)
		xt_print_line("%s", args->saving.path ?: xt_buffer_borrow_text(&path));
	xt_session_watch_close(&watch);
	xt_buffer_release(&path);
	return result;
}

static int save_chosen(struct args *args, struct xt_recorder *recorders, size_t count,
		       struct xt_console *console)
{
	struct xt_error err;
	int status = XT_EXIT_DONE;

	if ((args->wants_alive && choose_wholes(args, recorders, count, &err)) ||
	    choose(args, recorders, &count, &err))
		return xt_console_fail(console, &err);
	xt_signals_survive_writes();
	if (count)
		xt_control_sync(&args->notes);
	for (size_t i = 0; i < count; i++) {
		if (save(args, &recorders[i], &err))
			status = xt_console_fail(console, &err);
	}
	for (size_t i = 0; i < args->whole_count; i++) {
		if (save_whole(args, args->wholes[i], console, &err))
			status = xt_console_fail(console, &err);
	}
	return status;
}

static int find_recorders(struct args *args, struct xt_recorder **recorders, size_t *count,
			  struct xt_error *err)
{
	int result = xt_flight_list(args->dir, &args->notes, recorders, count, err);
	if (result || (args->dir_was_given && !args->wants_alive))
		return result;

	/* Those in the folder can be saved without the session registry, unless one is asked for by
	 * name. */
	result = xt_session_list_open(&args->listing, XT_SESSION_REGISTRY_DIR, &args->notes, err);
	if (result || args->dir_was_given)
		return args->session ? result : 0;
	for (size_t i = 0; result == 0 && i < args->listing.count; i++) {
		const struct xt_listed *session = &args->listing.sessions[i];

		if (session->is_flight_recorder)
			result = xt_flight_add_anonymous((pid_t)session->collector_pid
								 ?: session->pid,
							 recorders, count, err);
	}
	return result;
}

static int recover_dump(struct args *args, const struct xt_syntax *syntax,
			struct xt_console *console)
{
	struct xt_error err;

	if (args->pid || args->only_list || args->dir_was_given) {
		xt_error_set(
			&err, "usage",
			"--pid, --list and --ring-dir are for flight recorders, not for a dump");
		return xt_arguments_refuse(syntax, &err, console);
	}
	args->from_dump.saving = args->saving;
	return xt_recover_dump(&args->from_dump, syntax, console);
}

static int run(const struct xt_syntax *syntax, bool wants_alive, int argc, char **argv,
	       struct xt_console *console)
{
	struct args args = {
		.wants_alive = wants_alive,
		.dir = XT_FLIGHT_DIR,
		.saving = XT_SAVING_DEFAULTS,
		.notes = xt_console_notes(console),
		.listing = { .dir = -1, .locks = -1 },
	};
	struct xt_recorder *recorders = NULL;
	struct xt_error err;
	size_t count = 0;
	int status = XT_EXIT_DONE;

	enum xt_parse_outcome outcome = xt_arguments_parse(syntax, argc, argv, &args, console);
	if (outcome != XT_PARSED)
		return xt_arguments_status(outcome);
	if (args.from_dump.dump || args.from_dump.frame)
		return recover_dump(&args, syntax, console);
	if (args.session && args.pid) {
		xt_error_set(&err, "usage", "give --session or --pid, not both");
		return xt_arguments_refuse(syntax, &err, console);
	}
	xt_log_init(&args.log, false, xt_console_log, console);

	if (find_recorders(&args, &recorders, &count, &err) ||
	    (args.only_list && print_list(recorders, count, &err)))
		status = xt_console_fail(console, &err);
	else if (!args.only_list)
		status = save_chosen(&args, recorders, count, console);
	xt_session_list_close(&args.listing);
	free(recorders);
	return status;
}

int xt_command_snapshot(int argc, char **argv, struct xt_console *console)
{
	static const struct xt_syntax syntax = {
		.command = "xentrail snapshot",
		.operands = "[FILE]",
		.about =
			"Save a flight recorder while it goes on recording. Without FILE, save each one\n"
			"beside its own output as OUTPUT.snap1, OUTPUT.snap2 and so on, and print the names.",
		.examples = "xentrail snapshot --list\n"
			    "xentrail snapshot --session sched now.trace",
		.manual = "xentrail(1)",
		.options = snapshot_table,
		.shared_options = table,
		.apply = apply,
	};

	return run(&syntax, true, argc, argv, console);
}

int xt_command_recover(int argc, char **argv, struct xt_console *console)
{
	static const struct xt_syntax syntax = {
		.command = "xentrail recover",
		.operands = "[FILE]",
		.about =
			"Save a flight recorder whose collector died, and free its memory. Without FILE, save\n"
			"each one to its own output if that is still empty, or else beside it, and print the names.\n"
			"With --dump, save to FILE the records that were in Xen's rings when a host crashed.",
		.examples = "xentrail recover --list\n"
			    "xentrail recover --dump vmcore crash.trace",
		.manual = "xentrail(1)",
		.options = xt_dump_options,
		.shared_options = table,
		.apply = apply,
	};

	return run(&syntax, false, argc, argv, console);
}
