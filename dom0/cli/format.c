/* `xentrail format`: xentrace_format, for several files and in time order too. */
#include "dom0/cli/commands.h"
#include "dom0/cli/reading.h"
#include "dom0/export/formatting.h"

struct request {
	struct xt_reading reading;
	const char *defs_path;
	double mhz;
	bool is_sorted;
	struct xt_formatting *formatting;
};

static int format_sorted(void *context, struct xt_cursor *cursor, struct xt_error *err)
{
	struct request *request = context;

	xt_reading_begin_streaming(&request->reading);
	return xt_formatting_add_sorted(request->formatting, cursor, err);
}

static int format_in_file_order(struct request *request)
{
	const struct xt_texts *paths = &request->reading.trace.paths;
	const struct xt_overwrite rule = xt_reading_overwrite_rule(&request->reading);
	struct xt_error err;
	int result = xt_destination_check(NULL, &rule, &err);

	for (size_t i = 0; result == 0 && i < paths->count; i++)
		result = xt_formatting_add_path(request->formatting, paths->list[i], &err);
	if (result == 0)
		result = xt_formatting_finish(request->formatting, &err);
	return result ? xt_console_fail(request->reading.console, &err) : XT_EXIT_DONE;
}

static int parse_mhz(void *mhz, const char *text, struct xt_error *err)
{
	return xt_formatting_parse_mhz(text, mhz, err);
}

static int add_operand(void *context, const char *path, struct xt_error *err)
{
	struct request *request = context;

	if (request->defs_path || !*path)
		return xt_reading_add_path(&request->reading, path, err);
	request->defs_path = path;
	return 0;
}

static const struct xt_syntax syntax = {
	.command = "xentrail format",
	.operands = "DEFS [FILE]...",
	.about =
		"Print each record by the rules of a DEFS file, as xentrace_format does. With no FILE it\n"
		"reads stdin.\n" XT_ABOUT_FILES,
	.examples = "xentrail-gen defs >rules\n"
		    "xentrail format --from -10ms rules sched.trace",
	.manual = "xentrail(1)",
};

static int run(struct request *request)
{
	struct xt_reading *reading = &request->reading;
	const struct xt_trace_request *trace = &reading->trace;
	struct xt_error err;

	if (!request->defs_path)
		return xt_usage(&syntax, reading->console,
				"name a DEFS file; `xentrail-gen defs` writes one");
	if ((!trace->paths.count && xt_reading_add_path(reading, "-", &err)) ||
	    xt_formatting_open(request->defs_path, request->mhz, xt_console_notes(reading->console),
			       &request->formatting, &err))
		return xt_console_fail(reading->console, &err);
	/* These need to know each event's time, and who was running. */
	request->is_sorted |= trace->filters.count || trace->from.is_given || trace->to.is_given;
	return request->is_sorted ? xt_reading_run(reading, &syntax, format_sorted)
				  : format_in_file_order(request);
}

int xt_command_format(int argc, char **argv, struct xt_console *console)
{
	struct request request = { .reading = { console, .trace.reads_only_xen = true } };
	struct xt_option options[XT_MAX_OPTIONS] = {
		{ 'c', "mhz", "MHZ", "give tsc in seconds, at this rate", .parse = parse_mhz,
		  &request.mhz },
		{ 0, "sorted", NULL, "in time order, as with --filter, --from or --to",
		  .flag = &request.is_sorted },
		{ 0, XT_OPERANDS, .parse = add_operand, &request },
	};

	xt_reading_add_options(options, &request.reading);

	int status = xt_arguments_read(&syntax, options, argc, argv, console);
	if (status == XT_PROCEED)
		status = run(&request);
	xt_formatting_close(request.formatting);
	xt_reading_release(&request.reading);
	return status;
}
