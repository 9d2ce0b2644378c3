/* `xentrail format`: xentrace_format, for several files and in time order too. */
#include "dom0/cli/commands.h"
#include "dom0/cli/formatting.h"
#include "dom0/cli/reading.h"
#include "dom0/trace/input/dir.h"

enum {
	KEY_SORTED = XT_KEY_OF_COMMAND,
};

struct request {
	struct xt_reading reading;
	const char *defs_path;
	double mhz;
	bool is_sorted;

	struct xt_formatting *formatting;
	const struct xt_trace *trace;
	bool stop;
	int result;
	struct xt_error err;
};

static void format_event(void *context, const struct xt_event *event)
{
	struct request *request = context;
	const uint32_t *payload = xt_record_payload(event->record);
	struct xt_plain_record record = { xt_header_event(event->record[0]), true,
					  .tsc = event->tsc };

	if (request->stop || event->node)
		return;
	for (size_t i = 0; i < xt_header_payload_words(event->record[0]); i++)
		record.values[i] = payload[i];
	if (xt_event_is_wide(request->trace, event))
		xt_legacy_v3_join_halves(event->record, record.values);

	request->result =
		xt_formatting_add(request->formatting, event->cpu, &record, &request->err);
	request->stop = request->result || xt_formatting_has_ended(request->formatting);
}

static int format_sorted(struct xt_reading *reading, struct xt_cursor *cursor, struct xt_error *err)
{
	struct request *request = (struct request *)reading;

	if (cursor->trace->host_count > 1)
		return XT_FAIL(
			err, EINVAL, "several-hosts",
			"the captures are from several hosts or boots, which a DEFS file cannot tell apart; format each alone, or use `xentrail dump`");
	request->trace = cursor->trace;
	xt_reading_begin_streaming(reading);

	int result = xt_cursor_replay(
		cursor, &(struct xt_listener){ format_event, request, &request->stop }, err);
	if (request->result) {
		*err = request->err;
		return request->result;
	}
	xt_cursor_explain(cursor, &(struct xt_decode_stats){ 0 });
	xt_trace_explain_losses(cursor->trace, "each place has a record with the id 0x1f001");
	return xt_formatting_finish(request->formatting, &request->err) && result == 0
		       ? XT_FAIL(err, EIO, request->err.tag, "%s", request->err.text)
		       : result;
}

static int format_file(void *formatting, const char *path, struct xt_error *err)
{
	return xt_formatting_add_file(formatting, path, err);
}

static int format_in_file_order(struct request *request)
{
	const struct xt_texts *paths = &request->reading.paths;
	struct xt_notes notes = xt_console_notes(request->reading.console);
	const struct xt_overwrite rule = xt_reading_overwrite_rule(&request->reading);
	struct xt_error err;
	int result = xt_destination_check(NULL, &rule, &err);

	for (size_t i = 0; result == 0 && i < paths->count; i++)
		result = xt_dir_visit(paths->list[i], format_file, request->formatting, NULL,
				      &notes, &err);
	if (result == 0)
		result = xt_formatting_finish(request->formatting, &err);
	return result ? xt_console_fail(request->reading.console, &err) : XT_EXIT_DONE;
}

static int apply(void *context, int key, const char *value, struct xt_error *err)
{
	struct request *request = context;

	if (key == 'c')
		return xt_formatting_parse_mhz(value, &request->mhz, err);
	if (key == XT_KEY_OPERAND && !request->defs_path)
		return xt_arguments_take_file(&request->defs_path, value, err);
	/* These need to know each event's time, and who was running. */
	request->is_sorted |=
		key == KEY_SORTED || key == XT_KEY_FILTER || key == XT_KEY_FROM || key == XT_KEY_TO;
	return xt_reading_apply(&request->reading, key, value, err);
}

static const struct xt_option options[] = {
	{ 'c', "mhz", "MHZ", "give tsc in seconds, at this rate", false },
	{ KEY_SORTED, "sorted", NULL, "in time order, as with --filter, --from or --to", false },
	{ 0 },
};

static const struct xt_syntax syntax = {
	.command = "xentrail format",
	.operands = "DEFS [FILE]...",
	.about =
		"Print each record by the rules of a DEFS file, as xentrace_format does. With no FILE it\n"
		"reads stdin.\n" XT_ABOUT_FILES,
	.examples = "xentrail-gen defs >rules\n"
		    "xentrail format --from -10ms rules sched.trace",
	.manual = "xentrail(1)",
	.options = options,
	.shared_options = xt_reading_options,
	.apply = apply,
};

static int run(struct request *request)
{
	struct xt_reading *reading = &request->reading;
	struct xt_error err;

	if (!request->defs_path) {
		xt_error_set(&err, "usage", "name a DEFS file; `xentrail-gen defs` writes one");
		return xt_arguments_refuse(&syntax, &err, reading->console);
	}
	if ((!reading->paths.count && xt_reading_apply(reading, XT_KEY_OPERAND, "-", &err)) ||
	    xt_formatting_open(request->defs_path, request->mhz, reading->console,
			       &request->formatting, &err))
		return xt_console_fail(reading->console, &err);
	return request->is_sorted ? xt_reading_run(reading, &syntax, format_sorted)
				  : format_in_file_order(request);
}

int xt_command_format(int argc, char **argv, struct xt_console *console)
{
	struct request request = { .reading = { .console = console, .reads_only_xen = true } };

	enum xt_parse_outcome outcome = xt_arguments_parse(&syntax, argc, argv, &request, console);
	int status = outcome == XT_PARSED ? run(&request) : xt_arguments_status(outcome);
	xt_formatting_close(request.formatting);
	xt_reading_release(&request.reading);
	return status;
}
