/* `xentrail export`: a trace in a format that other tools read. */
#include <unistd.h>

#include "dom0/cli/commands.h"
#include "dom0/cli/reading.h"
#include "dom0/export/export.h"
#include "formats/base/io.h"
#include "formats/xentrace/format_variant.h"

enum format {
	NO_FORMAT,
	PERFETTO,
	CTF,
	CSV,
	JSONL,
	CLICKHOUSE,
	FORMAT_COUNT,
};

enum table {
	NO_TABLE,
	EVENTS,
	RUNSTATES,
	SCHEMA,
};

struct request {
	struct xt_reading reading;
	enum format format;
	unsigned int table; /* an enum table */
};

static const char *const format_names[FORMAT_COUNT] = {
	[PERFETTO] = "perfetto",     [CTF] = "ctf", [CSV] = "csv", [JSONL] = "jsonl",
	[CLICKHOUSE] = "clickhouse",
};

static enum format find_format(const char *name)
{
	for (enum format format = PERFETTO; format < FORMAT_COUNT; format++) {
		if (strcmp(name, format_names[format]) == 0)
			return format;
	}
	return strcmp(name, "json") == 0 ? JSONL : NO_FORMAT;
}

static enum format find_format_of_path(const char *path)
{
	const char *dot = path ? strrchr(path, '.') : NULL;

	if (!dot)
		return NO_FORMAT;
	if (strcmp(dot, ".pftrace") == 0 || strcmp(dot, ".perfetto-trace") == 0)
		return PERFETTO;
	return strcmp(dot, ".ctf/") == 0 ? CTF : find_format(dot + 1);
}

static bool is_binary(enum format format)
{
	return format == PERFETTO || format == CTF || format == CLICKHOUSE;
}

static bool is_binary_export(struct xt_span start)
{
	return !xt_format_variant_has_window(start) &&
	       (xt_perfetto_is_ours(start) || xt_clickhouse_is_ours(start));
}

static int refuse_terminal(enum format format, struct xt_error *err)
{
	return XT_FAIL_USAGE(err, "%s's format is binary, and the output is a terminal; %s",
			     format == PERFETTO ? "Perfetto" : "ClickHouse",
			     format == PERFETTO ? "give -o FILE" : "pipe it to clickhouse-client");
}

static int write_schema(const struct request *request, struct xt_error *err)
{
	const struct xt_overwrite rule = xt_reading_overwrite_rule(&request->reading);
	struct xt_destination destination;

	int result = xt_destination_open_file(&destination, request->reading.output, &rule, err);
	if (result == 0 &&
	    xt_write_all(destination.fd, xt_clickhouse_schema, strlen(xt_clickhouse_schema)))
		result = XT_FAIL_ERRNO(err, "write-failed", "cannot write the definitions");
	return xt_destination_finish(&destination, result, err);
}

static int write_export(const struct request *request, struct xt_cursor *cursor, int fd,
			struct xt_error *err)
{
	enum xt_line_style style = request->format == CSV ? XT_LINES_CSV : XT_LINES_JSON;

	if (is_binary(request->format) && isatty(fd))
		return refuse_terminal(request->format, err);
	if (request->format == PERFETTO)
		return xt_export_perfetto(cursor, fd, err);
	if (request->format == CLICKHOUSE)
		return request->table == RUNSTATES ? xt_clickhouse_export_runstates(cursor, fd, err)
						   : xt_clickhouse_export_events(cursor, fd, err);
	if (request->format == CTF)
		return xt_export_ctf(cursor, fd, err);
	if (request->table == RUNSTATES)
		return xt_export_runstates(cursor, style, fd, err);
	return xt_dump(cursor, style, fd, err);
}

static const char *describe_losses(const struct request *request)
{
	if (request->format == PERFETTO)
		return "each place has a slice among its CPU's losses";
	if (request->format == CTF)
		return "they are counted as discarded events";
	if (request->table == RUNSTATES)
		return "the time that this hides is unknown";
	return "each place has a \"lost\" event";
}

static int read_trace(void *context, struct xt_cursor *cursor, struct xt_error *err)
{
	struct request *request = context;
	struct xt_reading *reading = &request->reading;
	const struct xt_overwrite rule = xt_reading_overwrite_rule(reading);
	struct xt_destination destination;

	if (is_binary(request->format) && !cursor->trace->cpu_khz)
		return XT_FAIL(
			err, EINVAL, "no-clock",
			"--format %s needs the clock rate, which is not known; give --cpu-hz",
			format_names[request->format]);
	if (!reading->output)
		xt_reading_begin_streaming(reading);

	int result = request->format == CTF
			     ? xt_destination_open_dir(&destination, reading->output, err)
			     : xt_destination_open_file(&destination, reading->output, &rule, err);
	if (result == 0) {
		result = write_export(request, cursor, destination.fd, err);
		if (result && reading->output && strcmp(err->tag, "write-failed") == 0)
			xt_error_prefix(err, "%s", reading->output);
	}
	result = xt_destination_finish(&destination, result, err);
	if (result == 0)
		xt_trace_explain_losses(cursor->trace, describe_losses(request));
	return result;
}

/* For --format NAME, and for --NAME. */
static int set_format(void *context, const char *name, struct xt_error *err)
{
	struct request *request = context;
	enum format format = find_format(name);

	if (!format)
		return XT_FAIL_USAGE(
			err, "\"%s\" is not a format; give perfetto, ctf, csv, jsonl or clickhouse",
			name);
	if (request->format && request->format != format)
		return XT_FAIL_USAGE(err, "give one format, not both %s and %s",
				     format_names[request->format], format_names[format]);
	request->format = format;
	return 0;
}

/* It comes before the trace is opened, which may take a while. */
static int complete(struct request *request, struct xt_error *err)
{
	request->format = request->format ?: find_format_of_path(request->reading.output);
	if (!request->format)
		return XT_FAIL_USAGE(
			err,
			"give --format, or -o with a name that ends in .pftrace, .ctf, .csv or .jsonl");
	if (request->table && (request->format == PERFETTO || request->format == CTF))
		return XT_FAIL_USAGE(err, "--table is only for csv, jsonl and clickhouse");
	if (request->table == SCHEMA)
		return request->format == CLICKHOUSE && !request->reading.trace.paths.count
			       ? 0
			       : XT_FAIL_USAGE(
					 err,
					 "--table schema goes with --clickhouse, and reads no trace");
	if (request->format == CTF && !request->reading.output)
		return XT_FAIL_USAGE(err, "a CTF trace is a folder; name it with -o");
	if (is_binary(request->format) && !request->reading.output && isatty(STDOUT_FILENO))
		return refuse_terminal(request->format, err);
	return 0;
}

static int run(struct request *request, const struct xt_syntax *syntax)
{
	struct xt_reading *reading = &request->reading;
	struct xt_error err;

	if (complete(request, &err))
		return xt_arguments_refuse(syntax, &err, reading->console);
	if (request->table == SCHEMA)
		return write_schema(request, &err) ? xt_console_fail(reading->console, &err)
						   : XT_EXIT_DONE;
	reading->trace.reads_only_xen = request->table == RUNSTATES;
	return xt_reading_run(reading, syntax, read_trace);
}

int xt_command_export(int argc, char **argv, struct xt_console *console)
{
	static const struct xt_syntax syntax = {
		.command = "xentrail export",
		.operands = "FILE...",
		.about =
			"Write a trace for Perfetto, for readers of CTF, or for a database.\n" XT_ABOUT_FILES,
		.examples = "xentrail export --from -0.1s -o x.pftrace x.trace\n"
			    "xentrail export --table runstates -o x.csv x.trace",
		.manual = "xentrail-export(1)",
	};
	static const char *const tables[] = { "events", "runstates", "schema", NULL };
	struct request request = { .reading = { console, .is_export = is_binary_export } };
	struct xt_option options[XT_MAX_OPTIONS] = {
		{ 'o', "output", "OUT", "the file, or for CTF the folder; else stdout",
		  .text = &request.reading.output, .min = 1, .refusal = "the name is empty",
		  .parse = xt_reading_set_output, &request.reading },
		{ 0, "force", NULL, XT_FORCE_HELP, .flag = &request.reading.force },
		{ 0, "format", "FORMAT",
		  "perfetto, ctf, csv, jsonl or clickhouse; else as\nOUT ends: .pftrace, .ctf, .csv or .jsonl",
		  .parse = set_format, &request },
		{ 0, "perfetto", NULL, "--format perfetto", .parse = set_format, &request },
		{ 0, "ctf", NULL, "--format ctf", .parse = set_format, &request },
		{ 0, "csv", NULL, "--format csv", .parse = set_format, &request },
		{ 0, "jsonl", NULL, "--format jsonl", .parse = set_format, &request },
		{ 0, "json", NULL, "the same", .parse = set_format, &request },
		{ 0, "clickhouse", NULL, "--format clickhouse: rows as RowBinary",
		  .parse = set_format, &request },
		{ 0, "table", "TABLE",
		  "events, the default, or runstates; or schema, for\nthe definitions of ClickHouse's tables",
		  .choice = &request.table, .choices = tables },
	};

	xt_reading_add_options(options, &request.reading);

	int status = xt_arguments_read(&syntax, options, argc, argv, console);
	if (status == XT_PROCEED)
		status = run(&request, &syntax);
	xt_reading_release(&request.reading);
	return status;
}
