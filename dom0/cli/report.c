/* `xentrail report`: analyses, as text or JSON. */
#include <string.h>

#include "dom0/analysis/runstate.h"
#include "dom0/cli/commands.h"
#include "dom0/cli/reading.h"
#include "dom0/cli/table.h"

static const char *const state_names[XT_RUNSTATE_COUNT] = {
	[XT_RUNNING] = "running", [XT_RUNNABLE] = "runnable",	     [XT_BLOCKED] = "blocked",
	[XT_OFFLINE] = "offline", [XT_RUNSTATE_UNKNOWN] = "unknown",
};

struct request {
	struct xt_reading reading;
	bool has_name;
};

static void add_row(struct xt_table *table, const struct xt_trace *trace,
		    const struct xt_runstate_row *row, bool is_domain)
{
	const char *name = row->domain ? row->domain->name : NULL;
	double whole = (double)xt_trace_cycles(trace) * (is_domain ? row->who.vcpu : 1);

	if (trace->host_count > 1)
		xt_table_add(table, "%s", trace->hosts[row->host].name);
	xt_table_add(table, "%u", row->who.domain);
	xt_table_add(table, "%s", name ? name : "-");
	if (is_domain)
		xt_table_add(table, "all");
	else
		xt_table_add(table, "%u", row->who.vcpu);
	for (size_t state = 0; state < XT_RUNSTATE_COUNT; state++) {
		uint64_t cycles = row->cycles[state];

		if (!cycles)
			xt_table_add(table, "-");
		else
			xt_table_add(table, "%s %3.0f%%",
				     trace->cpu_khz ? xt_format_duration(row->ns[state]).text
						    : xt_format_count(cycles).text,
				     100 * (double)cycles / whole);
	}
}

static int print_text(const struct xt_trace *trace, const struct xt_runstate_report *report)
{
	struct xt_table table = { .alignments = trace->host_count > 1 ? "lrlrrrrrr" : "rlrrrrrr" };
	const struct xt_runstate_row *vcpu = report->vcpus;

	printf("Runstates over %s\n\n",
	       xt_format_cycles(xt_trace_cycles(trace), trace->cpu_khz).text);
	if (trace->host_count > 1)
		xt_table_add_headings(&table, "HOST");
	xt_table_add_headings(&table, "DOMAIN NAME VCPU RUNNING RUNNABLE BLOCKED OFFLINE UNKNOWN");
	for (size_t i = 0; i < report->domain_count; i++) {
		const struct xt_runstate_row *domain = &report->domains[i];

		for (size_t shown = 0; shown < domain->who.vcpu; shown++)
			add_row(&table, trace, vcpu++, false);
		if (domain->who.vcpu > 1)
			add_row(&table, trace, domain, true);
	}
	int result = xt_table_print(&table);
	puts("\nA vCPU is runnable while it waits for a CPU, blocked while it sleeps, and offline\n"
	     "while it is paused, capped or down.");
	return result;
}

static void set_rows(struct xt_json *json, json_t *list, const struct xt_trace *trace,
		     const struct xt_runstate_row *rows, size_t count, const char *vcpu_key)
{
	for (size_t i = 0; i < count; i++) {
		const struct xt_runstate_row *row = &rows[i];
		json_t *object = xt_json_append(json, list, json_object());

		xt_json_set(json, object, "host", xt_json_text(trace->hosts[row->host].name));
		xt_json_set(json, object, "domain", json_integer(row->who.domain));
		xt_json_set(json, object, "name",
			    xt_json_text(row->domain ? row->domain->name : NULL));
		xt_json_set(json, object, "uuid",
			    xt_json_text(row->domain ? row->domain->uuid : NULL));
		xt_json_set(json, object, vcpu_key, json_integer(row->who.vcpu));
		for (size_t state = 0; state < XT_RUNSTATE_COUNT; state++)
			xt_reading_set_time(json, object, state_names[state], trace,
					    row->cycles[state], row->ns[state]);
	}
}

static int print_json(const struct xt_trace *trace, const struct xt_runstate_report *report)
{
	struct xt_json json = { 0 };
	json_t *root = json_object();

	xt_reading_set_basics(&json, root, trace);
	set_rows(&json, xt_json_set(&json, root, "vcpus", json_array()), trace, report->vcpus,
		 report->vcpu_count, "vcpu");
	set_rows(&json, xt_json_set(&json, root, "domains", json_array()), trace, report->domains,
		 report->domain_count, "vcpu_count");
	return xt_json_print(&json, root);
}

static int answer(struct xt_reading *reading, struct xt_sieve *sieve, struct xt_error *err)
{
	const struct xt_trace *trace = sieve->trace;
	struct xt_runstate_report report;

	int result = xt_runstate_analyse(sieve, &report, err);
	xt_reading_end_progress(reading);
	if (result == 0 &&
	    (reading->as_json ? print_json(trace, &report) : print_text(trace, &report)))
		result = XT_FAIL_MEMORY(err);
	xt_runstate_release(&report);
	return result;
}

static int apply(void *context, int key, const char *value, struct xt_error *err)
{
	struct request *request = context;

	if (key != XT_KEY_OPERAND || request->has_name)
		return xt_reading_apply(&request->reading, key, value, err);
	if (strcmp(value, "runstate") != 0)
		return XT_FAIL(
			err, EINVAL, "usage",
			"there is no report called \"%s\"; write `xentrail report runstate FILE`",
			value);
	request->has_name = true;
	return 0;
}

int xt_command_report(int argc, char **argv, struct xt_console *console)
{
	static const struct xt_syntax syntax = {
		.command = "xentrail report",
		.operands = "runstate FILE...",
		.about =
			"Say how long each vCPU ran, waited and slept. Time that the capture does not establish\n"
			"is unknown.\n" XT_ABOUT_FILES,
		.options = xt_json_options,
		.shared_options = xt_reading_options,
		.apply = apply,
	};
	struct request request = { .reading.console = console };

	return xt_reading_main(&request.reading, &syntax, argc, argv, answer);
}
