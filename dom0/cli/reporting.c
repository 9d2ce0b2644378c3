#include "dom0/cli/reporting.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "dom0/render/table.h"
#include "dom0/trace/domain_names.h"
#include "dom0/view/report_page.h"
#include "formats/base/io.h"

enum {
	/* More than anybody reads; it stops a slip of the unit from running for hours. */
	MAX_INTERVALS = 1000000,
};

/* [DOMAIN=]FILE. A file's own name may have an equals sign, after a slash. */
static const char *find_symbol_path(const char *text)
{
	const char *equals = strchr(text, '=');

	return !equals || memchr(text, '/', equals - text) ? text : equals + 1;
}

int xt_reporting_apply(void *context, int key, const char *value, struct xt_error *err)
{
	struct xt_reporting *reporting = context;
	int result = 0;

	if (key == XT_KEY_CSV || key == XT_KEY_TABLE) {
		reporting->as_csv = true;
		reporting->table = key == XT_KEY_TABLE ? value : reporting->table;
	} else if (key == XT_KEY_LAYOUT) {
		reporting->wants_layout = reporting->reading.as_json = true;
	} else if (key == XT_KEY_HTML) {
		reporting->as_html = true;
	} else if (key == XT_KEY_REPORT_OUTPUT) {
		reporting->reading.output = strcmp(value, "-") == 0 ? NULL : value;
	} else if (key == XT_KEY_TOP) {
		result = xt_parse_count(value, &reporting->top, err);
		reporting->top = reporting->top ?: SIZE_MAX;
	} else if (key == XT_KEY_INTERVAL) {
		result = xt_parse_instant(value, &reporting->interval, err);
		if (result == 0 &&
		    (reporting->interval.counts_from_end || !reporting->interval.amount))
			result = XT_FAIL(err, EINVAL, "bad-number", "it must be more than 0");
	} else if (key == XT_KEY_SET && (!strchr(value, '=') || *value == '=')) {
		result = XT_FAIL(err, EINVAL, "usage", "write KEY=VALUE, as in period=10ms");
	} else if (key == XT_KEY_SET) {
		result = xt_texts_add(&reporting->settings, value, err);
	} else if (key == XT_KEY_SYMBOLS) {
		result = xt_texts_add(&reporting->symbol_files, value, err)
				 ?: xt_texts_add(&reporting->reading.inputs,
						 find_symbol_path(value), err);
	} else {
		result = xt_reading_apply(&reporting->reading, key, value, err);
	}
	if (result == 0 && reporting->as_csv && reporting->reading.as_json)
		return XT_FAIL(err, EINVAL, "usage", "give either --json or --csv");
	return result;
}

int xt_reporting_check(const struct xt_reporting *reporting, struct xt_error *err)
{
	if (!reporting->as_html)
		return reporting->reading.output
			       ? XT_FAIL(err, EINVAL, "usage", "--output needs --html")
			       : 0;
	if (reporting->as_csv || reporting->reading.as_json || reporting->interval.is_given)
		return XT_FAIL(err, EINVAL, "usage",
			       "--html goes with none of --json, --csv and --interval");
	if (!reporting->reading.output && isatty(STDOUT_FILENO))
		return XT_FAIL(err, EINVAL, "usage", "name the file, as in --html -o report.html");
	return 0;
}

void xt_reporting_release(struct xt_reporting *reporting)
{
	xt_plugin_set_release(&reporting->plugins);
	free(reporting->symbol_files.list);
	free(reporting->settings.list);
	json_decref(reporting->kept_basics);
	xt_reading_release(&reporting->reading);
}

static bool is_table(const char *wanted, const struct xt_section *section,
		     const struct xtp_table *table)
{
	size_t len = strlen(section->name);

	if (!wanted)
		return table->layout.shape != XTP_FACTS;
	if (strncmp(wanted, section->name, len) == 0 && wanted[len] == '.')
		wanted += len + 1;
	return strcmp(wanted, table->layout.name) == 0;
}

static int print_csv(struct xt_reporting *reporting, struct xt_results *results,
		     struct xt_error *err)
{
	struct xt_buffer names = { 0 };
	struct xt_cell range[2] = { 0 };

	if (reporting->interval.is_given) {
		range[0] = xt_results_resolve(results, XTP_TIME, xtp_number(results->from_time));
		range[1] = xt_results_resolve(results, XTP_DURATION,
					      xtp_number(results->to_time - results->from_time));
	}
	for (const struct xt_section *section = results->sections; section;
	     section = section->next) {
		for (const struct xtp_table *table = section->first; section->is_shown && table;
		     table = table->next) {
			if (!table->layout.name)
				continue;
			if (is_table(reporting->table, section, table)) {
				xt_buffer_release(&names);
				return xt_render_csv(table,
						     reporting->interval.is_given ? range : NULL,
						     !reporting->printed)
					       ? XT_FAIL_MEMORY(err)
					       : 0;
			}
			xt_buffer_printf(&names, " %s.%s", section->name, table->layout.name);
		}
	}
	xt_error_set(err, "usage", "--table: name one of:%s",
		     names.len ? xt_buffer_borrow_text(&names) : " none");
	xt_buffer_release(&names);
	return -EINVAL;
}

static int print_json(const struct xt_reporting *reporting, const struct xt_results *results)
{
	const struct xt_trace *trace = results->trace;
	struct xt_json json = { .is_one_line =
					reporting->interval.is_given || reporting->residence };
	json_t *root = json_object();

	if (trace)
		xt_reading_set_basics(&json, root, trace, results->to_time - results->from_time);
	if (trace && reporting->interval.is_given) {
		xt_reading_set_time(&json, root, "start", trace, results->from_time,
				    xt_cycles_to_ns(results->from_time, trace->cpu_khz ?: 1));
	}
	if (reporting->kept_basics)
		json_object_set(root, "traces", reporting->kept_basics);
	xt_render_json(results, &json, root);
	if (reporting->wants_layout)
		xt_json_set(&json, root, "layout",
			    xt_render_layout(results, xt_reporting_top(reporting), &json));
	return xt_json_print(&json, root);
}

static int print_text(const struct xt_reporting *reporting, const struct xt_results *results)
{
	if (reporting->residence) {
		printf("%s", reporting->printed ? "\n" : "");
		xt_print_line("== On %s", reporting->residence);
	}
	if (reporting->interval.is_given)
		printf("%s== From %s to %s\n",
		       reporting->printed && !reporting->residence ? "\n" : "",
		       xt_format_cycles(results->from_time, results->trace->cpu_khz).text,
		       xt_format_cycles(results->to_time, results->trace->cpu_khz).text);
	return xt_render_text(results, xt_reporting_top(reporting));
}

static int write_html(const struct xt_reporting *reporting, const struct xt_results *results,
		      struct xt_error *err)
{
	const struct xt_overwrite rule = xt_reading_overwrite_rule(&reporting->reading);
	struct xt_destination destination;
	struct xt_buffer page = { 0 };

	int result = xt_destination_open_file(&destination, reporting->reading.output, &rule, err)
			     ?: xt_render_html(results, xt_reporting_top(reporting),
					       reporting->cursor, &page, err);
	if (result == 0 && xt_write_all(destination.fd, page.data, page.len))
		result = XT_FAIL_ERRNO(err, "write-failed", "cannot write %s",
				       reporting->reading.output ?: "the page");
	xt_buffer_release(&page);
	return xt_destination_finish(&destination, result, err);
}

int xt_reporting_print(void *context, struct xt_results *results, struct xt_error *err)
{
	struct xt_reporting *reporting = context;
	int result = 0;

	xt_reading_end_progress(&reporting->reading);
	if (reporting->as_html)
		result = write_html(reporting, results, err);
	else if (reporting->as_csv)
		result = print_csv(reporting, results, err);
	else if (reporting->reading.as_json ? print_json(reporting, results)
					    : print_text(reporting, results))
		result = XT_FAIL_MEMORY(err);
	reporting->printed++;
	return result;
}

static int keep_results(void *context, struct xt_results *results, struct xt_error *err)
{
	struct xt_reporting *reporting = context;

	struct xt_json json = { 0 };
	json_t *basics = json_object();

	xt_reading_set_basics(&json, basics, results->trace, results->to_time - results->from_time);
	xt_results_move(reporting->kept, results);
	reporting->kept_basics = reporting->kept_basics ?: json_array();
	return json_array_append_new(reporting->kept_basics, basics) ? XT_FAIL_MEMORY(err) : 0;
}

static int measure_interval(const struct xt_instant *interval, const struct xt_cursor *cursor,
			    uint64_t *cycles, struct xt_error *err)
{
	const struct xt_trace *trace = cursor->trace;

	if (!interval->is_given)
		return 0;
	if (!interval->is_in_cycles && !trace->cpu_khz)
		return XT_FAIL(
			err, EINVAL, "no-clock",
			"--interval needs the clock rate, which is not known; give --cpu-hz, or a time such as 3000000cycles");
	*cycles = interval->is_in_cycles ? interval->amount
					 : xt_ns_to_cycles(interval->amount, trace->cpu_khz);
	if (xt_range_cycles(cursor->range) / *cycles >= MAX_INTERVALS)
		return XT_FAIL(
			err, E2BIG, "limit",
			"--interval would make more than the limit of %s reports; lengthen it, or give --from and --to",
			xt_format_count(MAX_INTERVALS).text);
	return 0;
}

static int load_symbols(const struct xt_trace *trace, const char *text, struct xt_symbol_file *file,
			struct xt_error *err)
{
	const char *path = find_symbol_path(text);
	char domain[256];

	file->is_for_all = path == text;
	if (file->is_for_all)
		return xt_symbols_load(text, &file->symbols, err);
	snprintf(domain, sizeof(domain), "%.*s", (int)(path - 1 - text), text);
	return xt_trace_find_domain(trace, domain, false, &file->who.host, &file->who.domain, err)
		       ?: xt_symbols_load(path, &file->symbols, err);
}

static void explain_symbols(const struct xt_trace *trace, const char *text,
			    const struct xt_symbol_file *file)
{
	const struct xt_notes *notes = &trace->options.capture.notes;

	if (!file->lookups)
		xt_note(notes, "no-symbol-matches",
			"--symbols %s named nothing, since no report shows an address%s; `report exits` shows those of HVM guests",
			text, file->is_for_all ? "" : " of that domain");
	else if (!file->matches)
		xt_note(notes, "no-symbol-matches",
			"--symbols %s matches no address in the report, such as 0x%" PRIx64
			"; it is of another build, or the code was moved as it was loaded. For a kernel with KASLR, give the running guest's /proc/kallsyms",
			text, file->first_address);
}

/* A guest that has migrated gets an answer for each of its hosts. */
static int analyse_subject(struct xt_reporting *reporting, struct xt_cursor *cursor,
			   struct xt_analysis_request *request, struct xt_error *err)
{
	const struct xt_trace *trace = cursor->trace;
	struct xt_residence residences[XT_MAX_HOSTS];
	size_t count = xt_trace_follow_guest(trace, reporting->subject, residences);

	int result = xt_trace_find_domain(trace, reporting->subject, true, &request->subject.host,
					  &request->subject.domain, err);
	if (result == 0 && count > 1)
		xt_note(&trace->options.capture.notes, "migrated",
			"\"%s\" was also on another host, under another name; its UUID follows it there",
			reporting->subject);
	if (result == 0 || count < 2)
		return result ?: xt_analyse(cursor, request, err);
	result = 0;
	for (size_t i = 0; result == 0 && i < count; i++) {
		request->subject = (struct xtp_who){ residences[i].host, residences[i].domain };
		reporting->residence = trace->hosts[residences[i].host].name;
		result = xt_analyse(cursor, request, err);
	}
	return result;
}

int xt_reporting_answer(struct xt_reading *reading, struct xt_cursor *cursor, struct xt_error *err)
{
	struct xt_reporting *reporting = (struct xt_reporting *)reading;
	struct xt_symbol_file *files = calloc(reporting->symbol_files.count + 1, sizeof(*files));
	struct xt_analysis_request request = {
		.plugins = &reporting->plugins,
		.subject.domain = XTP_NOBODY,
		.settings = reporting->settings.list,
		.setting_count = reporting->settings.count,
		.symbol_files = files,
		.origin = reporting->kept ? reading->paths.list[0] : NULL,
		.deliver = reporting->kept ? keep_results : xt_reporting_print,
		.context = reporting,
	};

	reporting->cursor = cursor;

	int result = files ? measure_interval(&reporting->interval, cursor,
					      &request.interval_cycles, err)
			   : XT_FAIL_MEMORY(err);
	for (size_t i = 0; result == 0 && i < reporting->symbol_files.count; i++)
		result = load_symbols(cursor->trace, reporting->symbol_files.list[i],
				      &files[request.symbol_file_count++], err);
	if (result == 0)
		result = reporting->subject ? analyse_subject(reporting, cursor, &request, err)
					    : xt_analyse(cursor, &request, err);
	for (size_t i = 0; i < request.symbol_file_count; i++) {
		if (result == 0)
			explain_symbols(cursor->trace, reporting->symbol_files.list[i], &files[i]);
		xt_symbols_destroy(files[i].symbols);
	}
	free(files);
	return result;
}
