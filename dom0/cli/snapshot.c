/* `xentrail snapshot` and `xentrail recover`: saving a flight recorder from outside its session. */
#include "dom0/cli/commands.h"
#include "dom0/cli/saving.h"
#include "dom0/cli/session_console.h"
#include "dom0/render/answer.h"
#include "dom0/session/recorders.h"

struct request {
	struct xt_recorders recorders;
	struct xt_dump_request from_dump; /* its output is that of the recorders too */
	bool only_list;
};

static int print_list(const struct xt_recorder *recorders, size_t count, struct xt_error *err)
{
	struct xt_answer *table = xt_answer_add_table(xt_answer_create(XT_FORM_TEXT), NULL,
						      ">PID STATE >HOLDS >MEMORY OUTPUT");

	XT_EACH (each, recorders, count) {
		struct xt_answer *row = xt_answer_add_row(table);

		xt_answer_put(row, NULL, "PID", XT_AS_ID(each->pid));
		xt_answer_put(row, NULL, "STATE",
			      XT_AS_TEXT(each->is_alive ? "recording" : "dead"));
		xt_answer_put(row, NULL, "HOLDS", XT_AS_NS(each->held_ns));
		xt_answer_put(row, NULL, "MEMORY", XT_AS_BYTES(each->memory_bytes));
		xt_answer_put(row, NULL, "OUTPUT", XT_AS_TEXT(*each->output ? each->output : NULL));
	}
	return xt_answer_print(table, err);
}

static void print_path(const char *path)
{
	xt_print_line("%s", path);
}

static int save(struct request *request, struct xt_console *console)
{
	struct xt_recorders *found = &request->recorders;
	struct xt_error err;
	int status = XT_EXIT_DONE;

	if (xt_recorders_find(found, &err) ||
	    (request->only_list && print_list(found->list, found->count, &err)))
		status = xt_console_fail(console, &err);
	else if (!request->only_list)
		status = xt_status_of(
			xt_recorders_save(found, &request->from_dump.saving, print_path));
	xt_recorders_release(found);
	return status;
}

static int run(const struct xt_syntax *syntax, bool wants_alive, int argc, char **argv,
	       struct xt_console *console)
{
	struct xt_log log = xt_console_make_log(console, false);
	struct request request = { { wants_alive, XT_FLIGHT_DIR, .log = &log } };
	struct xt_recorders *found = &request.recorders;
	struct xt_option table[XT_MAX_OPTIONS] = { 0 };
	const struct xt_option choosing[] = {
		{ 0, "pid", "PID", "which collector's, if there are several",
		  .count = &found->pid },
		{ 0, "list", NULL, "only list the flight recorders", .flag = &request.only_list },
		{ 0 },
	};

	if (wants_alive)
		table[0] = (struct xt_option){ 0, "session", "NAME|ID",
					       "which session's, if there are several",
					       .text = &found->session };
	else
		xt_dump_add_options(&request.from_dump, table);
	xt_options_add(table, choosing);
	xt_saving_add_options(&request.from_dump.saving, table);
	xt_options_add(table,
		       (struct xt_option[]){
			       { 0, "ring-dir", "DIR",
				 "where the collector was told to keep it (" XT_FLIGHT_DIR ")",
				 .text = &found->dir, .given = &found->dir_was_given },
			       { 0 } });

	int status = xt_arguments_read(syntax, table, argc, argv, console);
	if (status != XT_PROCEED)
		return status;

	bool is_dump = request.from_dump.dump || request.from_dump.frame;
	if (is_dump && (found->pid || request.only_list || found->dir_was_given))
		return xt_usage(
			syntax, console,
			"--pid, --list and --ring-dir are for flight recorders, not for a dump");
	if (found->session && found->pid)
		return xt_usage(syntax, console, "give --session or --pid, not both");
	return is_dump ? xt_recover_dump(&request.from_dump, syntax, console)
		       : save(&request, console);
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
	};

	return run(&syntax, false, argc, argv, console);
}
