/* `xentrail report` and `xentrail why`: the plugins' answers, in any form. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "dom0/analysis/compare.h"
#include "dom0/cli/commands.h"
#include "dom0/cli/reading.h"
#include "dom0/render/basics.h"
#include "dom0/view/report_page.h"

#define COMPARE "compare"
#define LAYOUT_HELP "print JSON, which also says how to show it"
#define COMPARED_BY_DEFAULT "runstate,latency,pcpu,exits,hypercalls"

enum {
	DEFAULT_TOP = 10,
};

struct request {
	struct xt_reading reading;
	struct xt_report_request report;
	struct xt_report_style style;
	struct xt_texts names; /* each may be several, with commas */
	bool wants_list;
	bool as_html;
	const struct xt_cursor *cursor; /* while the trace is open */

	/* These are set while two traces are read for a comparison. */
	struct xt_results *kept;
	struct xt_answer *traces;
};

static int print_results(void *context, struct xt_results *results, struct xt_error *err)
{
	struct request *request = context;
	struct xt_reading *reading = &request->reading;
	const struct xt_overwrite rule = xt_reading_overwrite_rule(reading);

	if (request->as_html) {
		xt_reading_end_progress(reading);
		return xt_write_report_page(results, request->style.top ?: SIZE_MAX,
					    request->cursor, reading->output, &rule, err);
	}

	struct xt_answer *answer = xt_reading_begin_answer(
		reading, request->report.interval.is_given || request->report.residence);
	int result = xt_render_report(answer, &request->style, results, err);
	request->style.is_sequel = true;
	return xt_reading_print(reading, answer, result, err);
}

static int keep_results(void *context, struct xt_results *results, XT_UNUSED struct xt_error *err)
{
	struct request *request = context;

	xt_render_basics(xt_answer_add_object(request->traces, NULL), results->trace,
			 results->to_time - results->from_time);
	xt_results_move(request->kept, results);
	return 0;
}

static int read_trace(void *context, struct xt_cursor *cursor, struct xt_error *err)
{
	struct request *request = context;
	const struct xt_analysis_request analysis = {
		.origin = request->kept ? request->reading.trace.paths.list[0] : NULL,
		.deliver = request->kept ? keep_results : print_results,
		.context = request,
	};

	request->cursor = cursor;
	return xt_report_request_run(&request->report, cursor, analysis, err);
}

static int parse_interval(void *context, const char *text, struct xt_error *err)
{
	struct xt_instant *interval = context;

	if (xt_parse_instant(text, interval, err))
		return -EINVAL;
	if (interval->counts_from_end || !interval->amount)
		return XT_FAIL(err, EINVAL, "bad-number", "it must be more than 0");
	return 0;
}

static int add_setting(void *settings, const char *text, struct xt_error *err)
{
	if (!strchr(text, '=') || *text == '=')
		return XT_FAIL_USAGE(err, "write KEY=VALUE, as in period=10ms");
	return xt_texts_add(settings, text, err);
}

static int add_symbol_input(void *inputs, const char *text, struct xt_error *err)
{
	return xt_texts_add(inputs, xt_symbol_file_path(text), err);
}

static bool names_reports(const char *word)
{
	char first[NAME_MAX + 1];

	snprintf(first, sizeof(first), "%.*s", (int)strcspn(word, ","), word);
	return strcmp(first, COMPARE) == 0 || xt_plugin_exists(first);
}

static int add_operand(void *context, const char *word, struct xt_error *err)
{
	struct request *request = context;

	/* After one report's name, a file may have the name of another. */
	if (!request->reading.trace.paths.count && names_reports(word) &&
	    !(request->names.count && access(word, F_OK) == 0))
		return xt_texts_add(&request->names, word, err);
	return xt_reading_add_path(&request->reading, word, err);
}

static const struct xt_syntax report_syntax = {
	.command = "xentrail report",
	.operands = "[NAME[,NAME]...] FILE...",
	.about =
		"Answer a question about a trace. The default is `summary`, and --list has the others.\n"
		"Several reports share one pass. `compare` takes two FILEs, and perhaps other NAMEs.\n" XT_ABOUT_FILES,
	.examples = "xentrail report runstate sched.trace\n"
		    "xentrail report compare slow.trace after.trace\n"
		    "xentrail report --html -o ticket.html sched.trace",
	.manual = "xentrail(1)",
};

static void add_to_list(void *list, const struct xtp_plugin *plugin, const char *path)
{
	struct xt_answer *object = xt_answer_add_object(list, NULL);

	xt_answer_set(object, "name", XT_AS_TEXT(plugin->name));
	xt_answer_set(object, "summary", XT_AS_TEXT(plugin->summary));
	xt_answer_set(object, "path", XT_AS_TEXT(path));
	xt_answer_show(object, plugin->name, "%s", plugin->summary ?: "");
	if (path)
		xt_answer_append(object, " (%s)", path);
}

static int list_reports(const struct xt_reading *reading, struct xt_error *err)
{
	static const struct xtp_plugin compare = {
		.name = COMPARE, .summary = "what changed from one trace to another"
	};
	struct xt_answer *answer = xt_answer_create(reading->as_json ? XT_FORM_JSON : XT_FORM_TEXT);
	struct xt_answer *list = xt_answer_add_list(answer, "reports");
	struct xt_notes notes = xt_console_notes(reading->console);

	xt_plugins_list(add_to_list, list, &notes);
	add_to_list(list, &compare, NULL);
	return xt_answer_print(list, err);
}

static int check_html(const struct request *request, struct xt_error *err)
{
	const struct xt_reading *reading = &request->reading;

	if (!request->as_html)
		return reading->output ? XT_FAIL_USAGE(err, "--output needs --html") : 0;
	if (reading->as_csv || reading->as_json || request->report.interval.is_given)
		return XT_FAIL_USAGE(err, "--html goes with none of --json, --csv and --interval");
	if (!reading->output && isatty(STDOUT_FILENO))
		return XT_FAIL_USAGE(err, "name the file, as in --html -o report.html");
	return 0;
}

static int add_reports(struct xt_plugin_set *plugins, const char *names, bool *compares,
		       struct xt_error *err)
{
	for (const char *at = names; *at; at += *at == ',') {
		char name[NAME_MAX + 1];

		snprintf(name, sizeof(name), "%.*s", (int)strcspn(at, ","), at);
		at += strcspn(at, ",");
		if (strcmp(name, COMPARE) == 0)
			*compares = true;
		else if (xt_plugin_set_add(plugins, name, err))
			return -EINVAL;
	}
	return 0;
}

static int choose_reports(struct request *request, bool *compares, struct xt_error *err)
{
	struct xt_plugin_set *plugins = &request->report.plugins;
	const struct xt_texts *paths = &request->reading.trace.paths;

	for (size_t i = 0; i < request->names.count; i++) {
		if (add_reports(plugins, request->names.list[i], compares, err))
			return -EINVAL;
	}
	/* A first word that is no file was probably meant as a report. */
	if (!request->names.count && paths->count > 1 && !strpbrk(paths->list[0], "./-") &&
	    access(paths->list[0], F_OK))
		return add_reports(plugins, paths->list[0], compares, err);
	if (*compares &&
	    (paths->count != 2 || request->report.interval.is_given || request->as_html))
		return XT_FAIL_USAGE(
			err,
			"`compare` takes two captures or folders, and neither --interval nor --html");
	return plugins->count ? 0
			      : add_reports(plugins, *compares ? COMPARED_BY_DEFAULT : "summary",
					    compares, err);
}

static int compare_traces(struct request *request)
{
	struct xt_reading *reading = &request->reading;
	struct xt_answer *answer = xt_reading_begin_answer(reading, false);
	struct xt_texts both = reading->trace.paths;
	struct xt_results sides[2] = { 0 };
	struct xt_results changes = { 0 };
	struct xt_error err;
	int status = XT_EXIT_DONE;
	int result = -EIO;

	request->traces = xt_answer_add_list(answer, "traces");
	for (size_t i = 0; status == XT_EXIT_DONE && i < XT_COUNT(sides); i++) {
		reading->trace.paths = (struct xt_texts){ &both.list[i], 1 };
		request->kept = &sides[i];
		status = xt_reading_run(reading, &report_syntax, read_trace);
	}
	reading->trace.paths = both;
	request->kept = NULL;
	if (status == XT_EXIT_DONE) {
		xt_compare(&sides[0], &sides[1], request->style.top ?: SIZE_MAX, &changes);
		result = changes.oom ? XT_FAIL_MEMORY(&err)
				     : xt_render_report(answer, &request->style, &changes, &err);
	}
	if (xt_reading_print(reading, answer, result, &err) && status == XT_EXIT_DONE)
		status = xt_console_fail(reading->console, &err);
	xt_results_release(&changes);
	for (size_t i = 0; i < XT_COUNT(sides); i++)
		xt_results_release(&sides[i]);
	return status;
}

static int run_report(struct request *request)
{
	struct xt_reading *reading = &request->reading;
	bool compares = false;
	struct xt_error err;

	request->style.is_csv = reading->as_csv;
	reading->trace.plugins = &request->report.plugins;
	if (request->wants_list)
		return list_reports(reading, &err) ? xt_console_fail(reading->console, &err)
						   : XT_EXIT_DONE;
	if (check_html(request, &err) || choose_reports(request, &compares, &err))
		return xt_arguments_fail(&report_syntax, &err, reading->console);
	return compares ? compare_traces(request)
			: xt_reading_run(reading, &report_syntax, read_trace);
}

static int parse_and_run(struct request *request, const struct xt_syntax *syntax,
			 struct xt_option *options, int argc, char **argv,
			 int (*run)(struct request *request))
{
	request->reading.trace.reads_only_xen = true;
	request->style = (struct xt_report_style){ &request->report, .top = DEFAULT_TOP };
	xt_reading_add_options(options, &request->reading);

	int status = xt_arguments_read(syntax, options, argc, argv, request->reading.console);
	if (status == XT_PROCEED)
		status = run(request);
	free(request->names.list);
	xt_report_request_release(&request->report);
	xt_reading_release(&request->reading);
	return status;
}

int xt_command_report(int argc, char **argv, struct xt_console *console)
{
	struct request request = { { console } };
	struct xt_reading *reading = &request.reading;
	struct xt_option options[XT_MAX_OPTIONS] = {
		{ 0, "list", NULL, "list the reports", .flag = &request.wants_list },
		{ 0, "json", NULL, "print JSON", .flag = &reading->as_json,
		  .parse = xt_reading_check_form, reading },
		{ 0, "layout", NULL, LAYOUT_HELP, .flag = &request.style.has_layout,
		  .given = &reading->as_json, .parse = xt_reading_check_form, reading },
		{ 0, "html", NULL, "write one page, with a picture of the timeline",
		  .flag = &request.as_html },
		{ 'o', "output", "FILE", "with --html: to this file",
		  .parse = xt_reading_set_output, reading },
		{ 0, "force", NULL, XT_FORCE_HELP, .flag = &reading->force },
		{ 0, "csv", NULL, "print a report's first table as CSV", .flag = &reading->as_csv,
		  .parse = xt_reading_check_form, reading },
		{ 0, "table", "NAME", "print this table as CSV", .text = &request.style.table,
		  .given = &reading->as_csv, .parse = xt_reading_check_form, reading },
		{ 0, "top", "N", "show N rows of each table, in text (10; 0 for all)",
		  .count = &request.style.top },
		{ 0, "interval", "TIME", "report on each interval of this length",
		  .parse = parse_interval, &request.report.interval },
		{ 0, "symbols", "[DOMAIN=]FILE",
		  "names for addresses: an ELF file, a System.map,\nor the output of nm",
		  .texts = &request.report.symbol_files, .parse = add_symbol_input,
		  &reading->inputs },
		{ 0, "set", "KEY=VALUE", "an option of a report, such as period=10ms",
		  .parse = add_setting, &request.report.settings },
		{ 0, XT_OPERANDS, .parse = add_operand, &request },
	};

	return parse_and_run(&request, &report_syntax, options, argc, argv, run_report);
}

/* One operand is a file. The first of several is a guest, unless it is plainly a file. */
static int find_subject(struct request *request, struct xt_error *err)
{
	struct xt_texts *paths = &request->reading.trace.paths;
	const char *first = paths->count ? paths->list[0] : "-";
	bool exists = strcmp(first, "-") == 0 || access(first, F_OK) == 0;

	if (paths->count == 1 && !exists && !strpbrk(first, "./"))
		return XT_FAIL_USAGE(
			err, "there is no file \"%s\"; if it is a guest, name a capture after it",
			first);
	if (paths->count > 1 && !(exists && strpbrk(first, "./"))) {
		request->report.subject = first;
		memmove(paths->list, paths->list + 1, --paths->count * sizeof(*paths->list));
	}
	return xt_plugin_set_add(&request->report.plugins, "why", err);
}

static const struct xt_syntax why_syntax = {
	.command = "xentrail why",
	.operands = "[DOMAIN] FILE...",
	.about =
		"Say why a guest was slow, and what that rests on. DOMAIN is a name, a number or a UUID.\n"
		"Without it, there is a line for every guest.\n" XT_ABOUT_FILES,
	.examples = "xentrail why slow.trace\n"
		    "xentrail why web slow.trace",
	.manual = "xentrail(1)",
};

static int run_why(struct request *request)
{
	struct xt_error err;

	return find_subject(request, &err)
		       ? xt_arguments_refuse(&why_syntax, &err, request->reading.console)
		       : xt_reading_run(&request->reading, &why_syntax, read_trace);
}

int xt_command_why(int argc, char **argv, struct xt_console *console)
{
	struct request request = { { console } };
	struct xt_option options[XT_MAX_OPTIONS] = {
		{ 0, "json", NULL, "print JSON", .flag = &request.reading.as_json },
		{ 0, "layout", NULL, LAYOUT_HELP, .flag = &request.style.has_layout,
		  .given = &request.reading.as_json },
		{ 0, "interval", "TIME", "answer for each interval of this length",
		  .parse = parse_interval, &request.report.interval },
	};

	return parse_and_run(&request, &why_syntax, options, argc, argv, run_why);
}
