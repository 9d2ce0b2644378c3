#include "dom0/cli/reading.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "formats/base/clock.h"
#include "formats/base/text.h"

#define PROGRESS_DELAY_NS (500 * XT_NS_PER_MS)
#define MIN_HZ ((uint64_t)1000000)
#define MAX_HZ ((uint64_t)100000000000)

enum {
	/* Of a filter, this much is shown on either side of a fault. */
	EXCERPT_BYTES = 60,
};

int xt_reading_add_path(void *context, const char *path, struct xt_error *err)
{
	struct xt_reading *reading = context;
	struct xt_texts *paths = &reading->trace.paths;

	if (!*path)
		return XT_FAIL_USAGE(err, "the file's name is empty");
	for (size_t i = 0; strcmp(path, "-") == 0 && i < paths->count; i++) {
		if (strcmp(paths->list[i], "-") == 0)
			return XT_FAIL_USAGE(err, "stdin can be read only once");
	}
	return xt_texts_add(paths, path, err) ?: xt_texts_add(&reading->inputs, path, err);
}

int xt_reading_set_output(void *context, const char *path, XT_UNUSED struct xt_error *err)
{
	((struct xt_reading *)context)->output = strcmp(path, "-") == 0 ? NULL : path;
	return 0;
}

int xt_reading_check_form(void *context, XT_UNUSED const char *text, struct xt_error *err)
{
	const struct xt_reading *reading = context;

	return reading->as_csv && reading->as_json
		       ? XT_FAIL_USAGE(err, "give either --json or --csv")
		       : 0;
}

int xt_reading_parse_instant(void *instant, const char *text, struct xt_error *err)
{
	return xt_parse_instant(text, instant, err);
}

static int add_input(void *inputs, const char *path, struct xt_error *err)
{
	return xt_texts_add(inputs, path, err);
}

static int parse_vendor(void *vendor, const char *text, struct xt_error *err)
{
	return xt_parse_vendor(text, vendor, err);
}

static int parse_release(void *release, const char *text, struct xt_error *err)
{
	return xt_parse_release(text, release, err);
}

static int parse_rate(void *context, const char *text, struct xt_error *err)
{
	uint64_t *hz = context;

	if (xt_parse_rate(text, hz, err))
		return -EINVAL;
	if (*hz < MIN_HZ || *hz > MAX_HZ)
		return XT_FAIL(err, EINVAL, "bad-number",
			       "%s Hz is not between 1 MHz and 100 GHz; give a unit, as in 2400M",
			       xt_format_count(*hz).text);
	return 0;
}

void xt_reading_add_options(struct xt_option *options, struct xt_reading *reading)
{
	struct xt_trace_request *trace = &reading->trace;
	const struct xt_option shared[] = {
		{ 0, "filter", "FILTER",
		  "only the events that match, as in\n'domain == \"db\" && event ~ \"hvm.*\"'",
		  .texts = &trace->filters },
		{ 0, "from", "TIME", "begin there, as in 1.5s; -2s counts from the end",
		  .parse = xt_reading_parse_instant, &trace->from },
		{ 0, "to", "TIME", "end there", .parse = xt_reading_parse_instant, &trace->to },
		{ 0, "events", "FILE.xml", "descriptions of more events",
		  .texts = &trace->event_files, .parse = add_input, &reading->inputs },
		{ 0, "cpu-hz", "RATE",
		  "the host's clock rate, such as 2.4G, for a\ncapture that does not state it",
		  .parse = parse_rate, &trace->hints.cpu_hz },
		{ 0, "vendor", "VENDOR", "the host's CPUs: intel or amd", .parse = parse_vendor,
		  &trace->hints.vendor },
		{ 0, "xen-version", "RELEASE", "the host's Xen, such as 4.17",
		  .parse = parse_release, &trace->hints.release },
		{ 0, "separate", NULL, "stock captures are each from another host or boot",
		  .flag = &trace->are_separate },
		{ 0, "no-index", NULL, "neither read nor write an index",
		  .flag = &trace->has_no_index },
		{ 0, XT_OPERANDS, .parse = xt_reading_add_path, reading },
		{ 0 },
	};

	xt_options_add(options, shared);
}

void xt_reading_release(struct xt_reading *reading)
{
	free(reading->trace.paths.list);
	free(reading->trace.filters.list);
	free(reading->trace.event_files.list);
	free(reading->inputs.list);
}

struct xt_overwrite xt_reading_overwrite_rule(const struct xt_reading *reading)
{
	return (struct xt_overwrite){ reading->force ? XT_FORCE_GIVEN : XT_FORCE_NOT_GIVEN,
				      reading->is_export, reading->inputs.list,
				      reading->inputs.count };
}

void xt_reading_end_progress(struct xt_reading *reading)
{
	reading->console->next_progress_ns = UINT64_MAX;
	xt_console_show_live(reading->console, NULL);
}

void xt_reading_begin_streaming(struct xt_reading *reading)
{
	struct stat output;

	if (fstat(STDOUT_FILENO, &output) || !S_ISREG(output.st_mode))
		xt_reading_end_progress(reading);
}

/* Tabs and line ends become spaces, so that the pointer stands under its place. */
static void add_excerpt(struct xt_buffer *line, const char *text, size_t len)
{
	for (size_t at = 0; at < len;) {
		size_t run = xt_min(strcspn(text + at, "\t\r\n"), len - at);

		xt_text_escape(line, text + at, run, XT_TEXT_FOR_TERMINAL);
		xt_buffer_add(line, " ", at + run < len);
		at += run + 1;
	}
}

void xt_point_at_fault(struct xt_console *console, const char *option, const char *filter,
		       size_t at, struct xt_error *err)
{
	size_t start = at - xt_min(at, EXCERPT_BYTES);
	struct xt_buffer line = { 0 };

	xt_buffer_printf(&line, "  %s", start ? "..." : "");
	add_excerpt(&line, filter + start, at - start);
	size_t indent = xt_text_count_characters(xt_buffer_borrow_text(&line), line.len);
	add_excerpt(&line, filter + at, strnlen(filter + at, EXCERPT_BYTES));

	xt_error_prefix(err, "%s, at column %zu", option, xt_text_count_characters(filter, at) + 1);
	xt_console_fail(console, err);
	xt_console_log(console, xt_buffer_borrow_text(&line));
	line.len = 0;
	xt_buffer_printf(&line, "%*s^", (int)indent, "");
	xt_console_log(console, xt_buffer_borrow_text(&line));
	xt_buffer_release(&line);
}

int xt_reading_run(struct xt_reading *reading, const struct xt_syntax *syntax,
		   xt_cursor_reader *read)
{
	const struct xt_overwrite rule = xt_reading_overwrite_rule(reading);
	struct xt_trace_request *trace = &reading->trace;
	struct xt_error err;

	if (!trace->paths.count)
		return xt_usage(syntax, reading->console, "name a capture file, or - for stdin");
	/* Opening the trace may take a while, and so may the answer. */
	if (xt_destination_check(reading->output, &rule, &err))
		return xt_console_fail(reading->console, &err);
	trace->notes = xt_console_notes(reading->console);
	if (!trace->progress.report && reading->console->is_terminal)
		trace->progress =
			(struct xt_progress){ xt_console_show_progress, reading->console };
	reading->console->next_progress_ns = xt_monotonic_ns() + PROGRESS_DELAY_NS;

	int result = xt_trace_request_run(trace, read, reading, &err);
	xt_reading_end_progress(reading);
	if (!trace->bad_filter)
		return result ? xt_arguments_fail(syntax, &err, reading->console) : XT_EXIT_DONE;
	xt_point_at_fault(reading->console, "--filter", trace->bad_filter, trace->fault_at, &err);
	return XT_EXIT_USAGE;
}

int xt_reading_main(struct xt_reading *reading, const struct xt_syntax *syntax,
		    struct xt_option *options, int argc, char **argv, xt_cursor_reader *read)
{
	xt_reading_add_options(options, reading);

	int status = xt_arguments_read(syntax, options, argc, argv, reading->console);
	if (status == XT_PROCEED)
		status = xt_reading_run(reading, syntax, read);
	xt_reading_release(reading);
	return status;
}

struct xt_answer *xt_reading_begin_answer(const struct xt_reading *reading, bool is_one_of_many)
{
	if (reading->as_json)
		return xt_answer_create(is_one_of_many ? XT_FORM_JSON_LINE : XT_FORM_JSON);
	return xt_answer_create(reading->as_csv ? XT_FORM_CSV : XT_FORM_TEXT);
}

int xt_reading_print(struct xt_reading *reading, struct xt_answer *answer, int result,
		     struct xt_error *err)
{
	xt_reading_end_progress(reading);
	if (result == 0)
		return xt_answer_print(answer, err);
	xt_answer_destroy(answer);
	return result;
}
