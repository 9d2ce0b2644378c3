/* `xentrail report` and `xentrail why`: the plugins' answers, as text, JSON or CSV. */
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#include "dom0/analysis/compare.h"
#include "dom0/cli/commands.h"
#include "dom0/cli/reporting.h"
#include "dom0/render/table.h"

#define COMPARE "compare"
#define LAYOUT_HELP "print JSON, which also says how to show it"
#define COMPARED_BY_DEFAULT "runstate,latency,pcpu,exits,hypercalls"

struct request {
	struct xt_reporting reporting;
	struct xt_texts names; /* each may be several, with commas */
	bool wants_list;
};

static const struct xt_option report_options[] = {
	{ XT_KEY_LIST, "list", NULL, "list the reports", false },
	{ XT_KEY_JSON, "json", NULL, "print JSON", false },
	{ XT_KEY_LAYOUT, "layout", NULL, LAYOUT_HELP, false },
	{ XT_KEY_HTML, "html", NULL, "write one page, with a picture of the timeline", false },
	{ XT_KEY_REPORT_OUTPUT, "output", "FILE", "with --html: to this file", false },
	XT_FORCE_OPTION,
	{ XT_KEY_CSV, "csv", NULL, "print a report's first table as CSV", false },
	{ XT_KEY_TABLE, "table", "NAME", "print this table as CSV", false },
	{ XT_KEY_TOP, "top", "N", "show N rows of each table, in text (10; 0 for all)", false },
	{ XT_KEY_INTERVAL, "interval", "TIME", "report on each interval of this length", false },
	{ XT_KEY_SYMBOLS, "symbols", "[DOMAIN=]FILE",
	  "names for addresses: an ELF file, a System.map,\nor the output of nm", false },
	{ XT_KEY_SET, "set", "KEY=VALUE", "an option of a report, such as period=10ms", false },
	{ 0 },
};

static bool names_reports(const char *word)
{
	char first[NAME_MAX + 1];

	snprintf(first, sizeof(first), "%.*s", (int)strcspn(word, ","), word);
	return strcmp(first, COMPARE) == 0 || xt_plugin_exists(first);
}

static int apply(void *context, int key, const char *value, struct xt_error *err)
{
	struct request *request = context;

	/* After one report's name, a file may have the name of another. */
	if (key == XT_KEY_OPERAND && !request->reporting.reading.paths.count &&
	    names_reports(value) && !(request->names.count && access(value, F_OK) == 0))
		return xt_texts_add(&request->names, value, err);
	request->wants_list |= key == XT_KEY_LIST;
	return key == XT_KEY_LIST ? 0 : xt_reporting_apply(&request->reporting, key, value, err);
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
	.options = report_options,
	.shared_options = xt_reading_options,
	.apply = apply,
};

static void add_to_list(void *table, const struct xtp_plugin *plugin, const char *path)
{
	xt_table_add(table, "%s", plugin->name);
	xt_table_add(table, "%s%s%s%s", plugin->summary ?: "", path ? " (" : "", path ?: "",
		     path ? ")" : "");
}

static void add_to_json(void *list, const struct xtp_plugin *plugin, const char *path)
{
	json_array_append_new(list, json_pack("{s:o,s:o,s:o}", "name", xt_json_text(plugin->name),
					      "summary", xt_json_text(plugin->summary), "path",
					      xt_json_text(path)));
}

static int list_reports(const struct xt_reading *reading, struct xt_error *err)
{
	static const struct xtp_plugin compare = {
		.name = COMPARE, .summary = "what changed from one trace to another"
	};
	struct xt_notes notes = xt_console_notes(reading->console);
	struct xt_table table = { .alignments = "ll" };

	if (reading->as_json) {
		json_t *list = json_array();

		xt_plugins_list(add_to_json, list, &notes);
		add_to_json(list, &compare, NULL);
		return xt_json_print(&(struct xt_json){ 0 }, list) ? XT_FAIL_MEMORY(err) : 0;
	}
	xt_plugins_list(add_to_list, &table, &notes);
	add_to_list(&table, &compare, NULL);
	return xt_table_print(&table) ? XT_FAIL_MEMORY(err) : 0;
}

static int line_up(struct xt_plugin_set *plugins, const char *names, bool *compares,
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
	struct xt_plugin_set *plugins = &request->reporting.plugins;
	const struct xt_texts *paths = &request->reporting.reading.paths;

	for (size_t i = 0; i < request->names.count; i++) {
		if (line_up(plugins, request->names.list[i], compares, err))
			return -EINVAL;
	}
	/* A first word that is no file was probably meant as a report. */
	if (!request->names.count && paths->count > 1 && !strpbrk(paths->list[0], "./-") &&
	    access(paths->list[0], F_OK))
		return line_up(plugins, paths->list[0], compares, err);
	if (*compares && (paths->count != 2 || request->reporting.interval.is_given ||
			  request->reporting.as_html))
		return XT_FAIL(
			err, EINVAL, "usage",
			"`compare` takes two captures or folders, and neither --interval nor --html");
	return plugins->count ? 0
			      : line_up(plugins, *compares ? COMPARED_BY_DEFAULT : "summary",
					compares, err);
}

static int compare_traces(struct xt_reporting *reporting)
{
	struct xt_texts both = reporting->reading.paths;
	struct xt_results sides[2] = { 0 };
	struct xt_results changes = { 0 };
	struct xt_error err;
	int status = XT_EXIT_DONE;

	for (size_t i = 0; status == XT_EXIT_DONE && i < XT_COUNT(sides); i++) {
		reporting->reading.paths = (struct xt_texts){ &both.list[i], 1 };
		reporting->kept = &sides[i];
		status = xt_reading_run(&reporting->reading, &report_syntax, xt_reporting_answer);
	}
	reporting->reading.paths = both;
	reporting->kept = NULL;
	if (status == XT_EXIT_DONE) {
		xt_compare(&sides[0], &sides[1], xt_reporting_top(reporting), &changes);
		if (changes.oom ? XT_FAIL_MEMORY(&err)
				: xt_reporting_print(reporting, &changes, &err))
			status = xt_console_fail(reporting->reading.console, &err);
	}
	xt_results_release(&changes);
	for (size_t i = 0; i < XT_COUNT(sides); i++)
		xt_results_release(&sides[i]);
	return status;
}

static int run_report(struct request *request)
{
	struct xt_reading *reading = &request->reporting.reading;
	bool compares = false;
	struct xt_error err;

	if (request->wants_list)
		return list_reports(reading, &err) ? xt_console_fail(reading->console, &err)
						   : XT_EXIT_DONE;
	if (xt_reporting_check(&request->reporting, &err) ||
	    choose_reports(request, &compares, &err))
		return strcmp(err.tag, "usage") == 0
			       ? xt_arguments_refuse(&report_syntax, &err, reading->console)
			       : xt_console_fail(reading->console, &err);
	return compares ? compare_traces(&request->reporting)
			: xt_reading_run(reading, &report_syntax, xt_reporting_answer);
}

int xt_command_report(int argc, char **argv, struct xt_console *console)
{
	struct request request = { .reporting.reading = { .console = console,
							  .reads_only_xen = true,
							  .plugins = &request.reporting.plugins } };

	enum xt_parse_outcome outcome =
		xt_arguments_parse(&report_syntax, argc, argv, &request, console);
	int status = outcome == XT_PARSED ? run_report(&request) : xt_arguments_status(outcome);
	free(request.names.list);
	xt_reporting_release(&request.reporting);
	return status;
}

/* One operand is a file. The first of several is a guest, unless it is plainly a file. */
static int find_subject(struct xt_reporting *reporting, struct xt_error *err)
{
	struct xt_texts *paths = &reporting->reading.paths;
	const char *first = paths->count ? paths->list[0] : "-";
	bool exists = strcmp(first, "-") == 0 || access(first, F_OK) == 0;

	if (paths->count == 1 && !exists && !strpbrk(first, "./"))
		return XT_FAIL(err, EINVAL, "usage",
			       "there is no file \"%s\"; if it is a guest, name a capture after it",
			       first);
	if (paths->count > 1 && !(exists && strpbrk(first, "./"))) {
		reporting->subject = first;
		memmove(paths->list, paths->list + 1, --paths->count * sizeof(*paths->list));
	}
	return xt_plugin_set_add(&reporting->plugins, "why", err);
}

static int run_why(struct xt_reporting *reporting, const struct xt_syntax *syntax)
{
	struct xt_error err;

	return find_subject(reporting, &err)
		       ? xt_arguments_refuse(syntax, &err, reporting->reading.console)
		       : xt_reading_run(&reporting->reading, syntax, xt_reporting_answer);
}

int xt_command_why(int argc, char **argv, struct xt_console *console)
{
	static const struct xt_option options[] = {
		{ XT_KEY_JSON, "json", NULL, "print JSON", false },
		{ XT_KEY_LAYOUT, "layout", NULL, LAYOUT_HELP, false },
		{ XT_KEY_INTERVAL, "interval", "TIME", "answer for each interval of this length",
		  false },
		{ 0 },
	};
	static const struct xt_syntax syntax = {
		.command = "xentrail why",
		.operands = "[DOMAIN] FILE...",
		.about =
			"Say why a guest was slow, and what that rests on. DOMAIN is a name, a number or a UUID.\n"
			"Without it, there is a line for every guest.\n" XT_ABOUT_FILES,
		.examples = "xentrail why slow.trace\n"
			    "xentrail why web slow.trace",
		.manual = "xentrail(1)",
		.options = options,
		.shared_options = xt_reading_options,
		.apply = xt_reporting_apply,
	};
	struct xt_reporting reporting = { .reading = { .console = console,
						       .reads_only_xen = true } };

	enum xt_parse_outcome outcome =
		xt_arguments_parse(&syntax, argc, argv, &reporting, console);
	int status =
		outcome == XT_PARSED ? run_why(&reporting, &syntax) : xt_arguments_status(outcome);
	xt_reporting_release(&reporting);
	return status;
}
