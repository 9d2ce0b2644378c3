#include "dom0/cli/reading.h"

#include <stdlib.h>
#include <unistd.h>

#include "dom0/analysis/analysis.h"
#include "dom0/trace/inputs.h"
#include "formats/base/clock.h"
#include "formats/base/io.h"
#include "formats/base/text.h"
#include "formats/types/load.h"

#define PROGRESS_DELAY_NS (500 * XT_NS_PER_MS)
#define PROGRESS_INTERVAL_NS (200 * XT_NS_PER_MS)
#define MIN_HZ ((uint64_t)1000000)
#define MAX_HZ ((uint64_t)100000000000)
/* A shorter capture is scanned in a few milliseconds. */
#define INDEX_FROM_BYTES (16 * XT_MIB)

enum {
	/* Of a filter, this much is shown on either side of a fault. */
	EXCERPT_BYTES = 60,
};

/* What is made from the options. */
struct resources {
	struct xt_schema_registry schemas;
	struct xt_scratch scratch;
	struct xt_inputs inputs;
	struct xt_trace_options options;
	struct xt_trace *trace;
	struct xt_cursor cursor;
};

const struct xt_option xt_json_options[] = {
	{ XT_KEY_JSON, "json", NULL, "print JSON", false },
	{ 0 },
};

const struct xt_option xt_reading_options[] = {
	{ XT_KEY_FILTER, "filter", "FILTER",
	  "only the events that match, as in\n'domain == \"db\" && event ~ \"hvm.*\"'", false },
	{ XT_KEY_FROM, "from", "TIME", "begin there, as in 1.5s; -2s counts from the end", false },
	{ XT_KEY_TO, "to", "TIME", "end there", false },
	{ XT_KEY_EVENTS, "events", "FILE.xml", "descriptions of more events", false },
	{ XT_KEY_CPU_HZ, "cpu-hz", "RATE",
	  "the host's clock rate, such as 2.4G, for a\ncapture that does not state it", false },
	{ XT_KEY_VENDOR, "vendor", "VENDOR", "the host's CPUs: intel or amd", false },
	{ XT_KEY_XEN_VERSION, "xen-version", "RELEASE", "the host's Xen, such as 4.17", false },
	{ XT_KEY_SEPARATE, "separate", NULL, "stock captures are each from another host or boot",
	  false },
	{ XT_KEY_NO_INDEX, "no-index", NULL, "neither read nor write an index", false },
	{ 0 },
};

static int add_path(struct xt_texts *paths, const char *path, struct xt_error *err)
{
	if (!*path)
		return XT_FAIL(err, EINVAL, "usage", "the file's name is empty");
	for (size_t i = 0; strcmp(path, "-") == 0 && i < paths->count; i++) {
		if (strcmp(paths->list[i], "-") == 0)
			return XT_FAIL(err, EINVAL, "usage", "stdin can be read only once");
	}
	return xt_texts_add(paths, path, err);
}

static int parse_rate(const char *text, uint64_t *hz, struct xt_error *err)
{
	if (xt_parse_rate(text, hz, err))
		return -EINVAL;
	if (*hz < MIN_HZ || *hz > MAX_HZ)
		return XT_FAIL(err, EINVAL, "bad-number",
			       "%s Hz is not between 1 MHz and 100 GHz; give a unit, as in 2400M",
			       xt_format_count(*hz).text);
	return 0;
}

int xt_reading_apply(void *context, int key, const char *value, struct xt_error *err)
{
	struct xt_reading *reading = context;

	switch (key) {
	case XT_KEY_OPERAND:
		return add_path(&reading->paths, value, err)
			       ?: xt_texts_add(&reading->inputs, value, err);
	case XT_KEY_FILTER:
		return xt_texts_add(&reading->filters, value, err);
	case XT_KEY_EVENTS:
		return xt_texts_add(&reading->event_files, value, err)
			       ?: xt_texts_add(&reading->inputs, value, err);
	case XT_KEY_FROM:
		return xt_parse_instant(value, &reading->from, err);
	case XT_KEY_TO:
		return xt_parse_instant(value, &reading->to, err);
	case XT_KEY_CPU_HZ:
		return parse_rate(value, &reading->hints.cpu_hz, err);
	case XT_KEY_VENDOR:
		return xt_parse_vendor(value, &reading->hints.vendor, err);
	case XT_KEY_XEN_VERSION:
		return xt_parse_release(value, &reading->hints.release, err);
	default:
		reading->as_json |= key == XT_KEY_JSON;
		reading->are_separate |= key == XT_KEY_SEPARATE;
		reading->has_no_index |= key == XT_KEY_NO_INDEX;
		reading->force |= key == XT_KEY_FORCE;
		return 0;
	}
}

void xt_reading_release(struct xt_reading *reading)
{
	free(reading->paths.list);
	free(reading->filters.list);
	free(reading->event_files.list);
	free(reading->inputs.list);
}

struct xt_overwrite xt_reading_overwrite_rule(const struct xt_reading *reading)
{
	return (struct xt_overwrite){ reading->force ? XT_FORCE_GIVEN : XT_FORCE_NOT_GIVEN,
				      reading->is_export, reading->inputs.list,
				      reading->inputs.count };
}

static void show_progress(void *context, const char *work, uint64_t done, uint64_t total)
{
	struct xt_reading *reading = context;
	uint64_t now_ns = xt_monotonic_ns();
	char line[128];

	if (now_ns < reading->next_progress_ns)
		return;
	reading->next_progress_ns = now_ns + PROGRESS_INTERVAL_NS;
	snprintf(line, sizeof(line), "%s: %s%s%s", work, xt_format_size(done).text,
		 total ? " of " : "", total ? xt_format_size(total).text : "");
	xt_console_show_live(reading->console, line);
}

void xt_reading_end_progress(struct xt_reading *reading)
{
	reading->next_progress_ns = UINT64_MAX;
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

static int gather_inputs(struct xt_reading *reading, struct resources *resources,
			 struct xt_error *err)
{
	resources->options = (struct xt_trace_options){
		.capture = {
			.notes = xt_scratch_wrap_notes(&resources->scratch, xt_console_notes(reading->console)),
			.progress = { reading->console->is_terminal ? show_progress : NULL, reading },
			.index_from_bytes = reading->has_no_index ? UINT64_MAX : INDEX_FROM_BYTES,
			.checkpoint_spacing = XT_CHECKPOINT_SPACING_BYTES,
			.scratch = &resources->scratch,
		},
		.hints = reading->hints,
		.are_separate = reading->are_separate,
	};

	if (reading->progress.report)
		resources->options.capture.progress = reading->progress;
	/* A folder of rotated parts may have thousands of files, and all stay open. */
	xt_allow_many_files();
	reading->next_progress_ns = xt_monotonic_ns() + PROGRESS_DELAY_NS;

	int result = xt_inputs_gather(&resources->inputs, reading->paths.list, reading->paths.count,
				      &resources->options.capture, &resources->schemas, err);
	resources->options.foreign = resources->inputs.foreign;
	resources->options.foreign_count = resources->inputs.foreign_count;
	resources->options.recordings = resources->inputs.recordings;
	resources->options.recording_count = resources->inputs.recording_count;
	resources->options.lacks_input = resources->inputs.is_incomplete;
	return result;
}

static int fail(const struct xt_reading *reading, const struct resources *resources,
		struct xt_error *err)
{
	xt_scratch_restore_names(&resources->scratch, err->text, sizeof(err->text));
	return xt_console_fail(reading->console, err);
}

/* Returns an exit status. It comes before the trace is opened, which may take a while. */
static int compile(struct xt_reading *reading, struct resources *resources)
{
	struct xt_error err;
	size_t fault_at = 0;

	resources->cursor.schemas = &resources->schemas;

	int result = xt_schema_registry_add(&resources->schemas, &xt_xen_events)
			     ? XT_FAIL_MEMORY(&err)
			     : gather_inputs(reading, resources, &err);
	for (size_t i = 0; result == 0 && i < reading->event_files.count; i++)
		result = xt_schema_registry_load_file(&resources->schemas,
						      reading->event_files.list[i], &err);
	for (size_t i = 0; result == 0 && i < reading->filters.count; i++) {
		const char *text = reading->filters.list[i];

		result = xt_cursor_add_filter(&resources->cursor, text, &fault_at, &err);
		if (result == -EINVAL) {
			xt_point_at_fault(reading->console, "--filter", text, fault_at, &err);
			return XT_EXIT_USAGE;
		}
	}
	return result ? fail(reading, resources, &err) : XT_EXIT_DONE;
}

static int open_and_answer(struct xt_reading *reading, struct resources *resources,
			   xt_answer *answer, struct xt_error *err)
{
	const struct xt_inputs *inputs = &resources->inputs;

	if (reading->plugins && xt_plugin_set_spans_nodes(reading->plugins, &resources->schemas))
		resources->options.scope = XT_SCOPE_XEN_HOSTS;
	else if (reading->reads_only_xen)
		resources->options.scope = XT_SCOPE_XEN_TIME;
	if (xt_trace_open((const char *const *)inputs->xen_paths.list, inputs->xen_paths.count,
			  &resources->options, &resources->trace, err) ||
	    xt_trace_resolve_range(resources->trace, &reading->from, &reading->to,
				   &resources->cursor.range, err))
		return -EINVAL;
	resources->cursor.trace = resources->trace;
	return xt_cursor_prepare(&resources->cursor, err)
		       ?: answer(reading, &resources->cursor, err);
}

int xt_reading_run(struct xt_reading *reading, const struct xt_syntax *syntax, xt_answer *answer)
{
	const struct xt_overwrite rule = xt_reading_overwrite_rule(reading);
	struct resources resources = { 0 };
	struct xt_error err;

	if (!reading->paths.count) {
		xt_error_set(&err, "usage", "name a capture file, or - for stdin");
		return xt_arguments_refuse(syntax, &err, reading->console);
	}
	/* Opening the trace may take a while, and so may the answer. */
	if (xt_destination_check(reading->output, &rule, &err))
		return xt_console_fail(reading->console, &err);

	int status = compile(reading, &resources);
	if (status == XT_EXIT_DONE && open_and_answer(reading, &resources, answer, &err))
		status = strcmp(err.tag, "usage") == 0
				 ? xt_arguments_refuse(syntax, &err, reading->console)
				 : fail(reading, &resources, &err);
	xt_reading_end_progress(reading);

	xt_cursor_release(&resources.cursor);
	xt_trace_close(resources.trace);
	xt_inputs_release(&resources.inputs);
	xt_scratch_release(&resources.scratch);
	xt_schema_registry_release(&resources.schemas);
	return status;
}

int xt_reading_main(struct xt_reading *reading, const struct xt_syntax *syntax, int argc,
		    char **argv, xt_answer *answer)
{
	enum xt_parse_outcome outcome =
		xt_arguments_parse(syntax, argc, argv, reading, reading->console);
	int status = outcome == XT_PARSED ? xt_reading_run(reading, syntax, answer)
					  : xt_arguments_status(outcome);

	xt_reading_release(reading);
	return status;
}

const char *xt_provenance_word(enum xt_provenance provenance, const char *from_records)
{
	const char *const words[] = {
		[XT_NOT_KNOWN] = "unknown",
		[XT_FROM_TRACE] = "trace",
		[XT_FROM_OPTION] = "option",
		[XT_FROM_RECORDS] = from_records,
	};

	return words[provenance];
}

void xt_reading_set_time(struct xt_json *json, json_t *object, const char *name,
			 const struct xt_trace *trace, uint64_t cycles, uint64_t ns)
{
	char key[64];

	snprintf(key, sizeof(key), "%s_ns", name);
	xt_json_set(json, object, key, trace->cpu_khz ? xt_json_count(ns) : json_null());
	snprintf(key, sizeof(key), "%s_cycles", name);
	xt_json_set(json, object, key, xt_json_count(cycles));
}

void xt_reading_set_basics(struct xt_json *json, json_t *object, const struct xt_trace *trace,
			   uint64_t cycles)
{
	uint64_t khz = trace->cpu_khz;

	xt_reading_set_time(json, object, "duration", trace, cycles,
			    khz ? xt_cycles_to_ns(cycles, khz) : 0);
	xt_json_set(json, object, "cpu_khz", khz ? xt_json_count(khz) : json_null());
	xt_json_set(json, object, "cpu_khz_source",
		    json_string(xt_provenance_word(trace->rate_source, "estimated")));
	xt_json_set(json, object, "lost_records", xt_json_count(trace->tally.lost));
	xt_json_set(json, object, "lost_records_exact",
		    json_boolean(!trace->tally.gaps && !trace->breaks));
	xt_json_set(json, object, "ending", xt_json_text(xt_ending_name(trace->ending)));
}
