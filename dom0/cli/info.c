/* `xentrail info`: what a capture holds, and what it says about itself. */
#include <string.h>

#include "dom0/cli/commands.h"
#include "dom0/cli/flows_output.h"
#include "dom0/cli/info_json.h"
#include "dom0/cli/info_nodes.h"
#include "dom0/cli/reading.h"
#include "dom0/render/crashes.h"
#include "dom0/render/table.h"

struct labelled_key {
	const char *key;
	const char *label;
};

static const struct labelled_key host_keys[] = {
	{ "name", "Host" },
	{ "time", "Began" },
	{ "xen_version", "Xen" },
	{ "scheduler", "Scheduler" },
	{ "arch", "Architecture" },
	{ "cpu_vendor", "CPU vendor" },
	{ "cpu_count", "Host CPUs" },
	{ "cpu_mask", "CPU mask" },
	{ "event_mask", "Event mask" },
	{ "events", "Events" },
	{ "buffer_pages", "Buffer pages" },
	{ "collector", "Collector" },
};

/* Shown only where the capture has them. */
static const struct labelled_key optional_host_keys[] = {
	{ "chosen_domains", "Chosen domains" },
	{ "xen_features", "Xen features" },
};

static const struct labelled_key domain_keys[] = {
	{ "domain", "DOMAIN" },	    { "name", "NAME" },	     { "type", "TYPE" },
	{ "vcpus", "VCPUS" },	    { "weight", "WEIGHT" },  { "cap", "CAP" },
	{ "affinity", "AFFINITY" }, { "pool_name", "POOL" }, { "uuid", "UUID" },
};

static const char *const endings[] = {
	[XT_ENDING_COMPLETE] = "complete",
	[XT_ENDING_UNKNOWN] = "unknown: this kind of capture does not mark its end",
	[XT_ENDING_CONTINUED] = "continued in a later part",
	[XT_ENDING_INCOMPLETE] = "incomplete: some records are missing",
};

static const char *text_or_dash(const struct xt_kv *item, const char *key)
{
	const char *text = xt_kv_borrow_text(item, key);

	return text ? text : "-";
}

enum {
	EARLY_RECEIVES_SHOWN = 10,
};

/* The events that were asked for. */
struct contents {
	const struct xt_trace *trace;
	uint64_t records;
	struct xt_cpuset cpus;
	const struct xt_totals *traffic; /* NULL if sockets were not recorded */
};

/* Beside Xen's, a foreign trace's CPUs may well be a guest's. */
static bool has_cpus_that_count(const struct xt_trace *trace, size_t host)
{
	return !trace->hosts[host].node || trace->hosts->node;
}

static void count_event(void *context, const struct xt_event *event)
{
	struct contents *contents = context;

	contents->records++;
	if (has_cpus_that_count(contents->trace, event->host) && event->cpu != XT_NO_CPU)
		xt_cpuset_add(&contents->cpus, event->cpu);
}

static int count_contents(struct xt_cursor *cursor, struct contents *contents, struct xt_error *err)
{
	const struct xt_trace *trace = cursor->trace;

	if (xt_cursor_is_everything(cursor)) {
		contents->records = xt_trace_sum_tallies(trace).records;
		for (size_t i = 0; i < trace->host_count && has_cpus_that_count(trace, i); i++)
			xt_cpuset_join(&contents->cpus, &trace->hosts[i].cpus);
		return 0;
	}
	if (xt_cursor_replay(cursor, &(struct xt_listener){ count_event, contents, NULL }, err))
		return -EIO;
	xt_cursor_explain(cursor, &(struct xt_decode_stats){ 0 });
	return 0;
}

static void format_losses(struct xt_buffer *out, uint64_t lost, uint64_t gaps)
{
	xt_buffer_printf(out, "%s", xt_format_count(lost).text);
	if (gaps)
		xt_buffer_printf(out, ", and %s %s of unknown size", xt_format_count(gaps).text,
				 gaps == 1 ? "gap" : "gaps");
}

/* A guest can claim any number, which must not hide what Xen lost. */
static void add_losses(struct xt_table *table, const struct xt_trace *trace)
{
	const struct xt_counts *nodes = &trace->node_counts.tally;
	struct xt_buffer text = { 0 };

	format_losses(&text, trace->tally.lost, trace->tally.gaps + trace->breaks);
	if (nodes->lost || nodes->gaps) {
		xt_buffer_printf(&text, " by Xen; by the nodes' own count, ");
		format_losses(&text, nodes->lost, nodes->gaps);
	}
	xt_table_add(table, "Lost");
	xt_table_add(table, "%s", xt_buffer_borrow_text(&text));
	xt_buffer_release(&text);
}

static void add_capture(struct xt_table *table, const struct xt_source *source)
{
	const char *form = xt_format_variant_describe(source->form);

	xt_table_add(table, "Capture");
	if (source->file_fd < 0 && !source->size)
		xt_table_add(table, "none of Xen in %s", source->name);
	else if (source->form.old_record_bytes)
		xt_table_add(table, "%s, %s", source->name, form);
	else
		xt_table_add(table, "%s, %s%s%s%s", source->name, xt_format_size(source->size).text,
			     source->was_compressed ? " uncompressed" : "", form ? ", " : "",
			     form ?: "");
}

static void add_measurements(struct xt_table *table, const struct xt_cursor *cursor,
			     const struct contents *contents)
{
	const struct xt_trace *trace = cursor->trace;
	struct xt_buffer cpus = { 0 };

	xt_table_add(table, "Records");
	if (xt_cursor_is_everything(cursor))
		xt_table_add(table, "%s", xt_format_count(contents->records).text);
	else
		xt_table_add(table, "%s of %s", xt_format_count(contents->records).text,
			     xt_format_count(xt_trace_sum_tallies(trace).records).text);
	add_losses(table, trace);
	xt_table_add(table, "Ending");
	xt_table_add(table, "%s", endings[trace->ending]);
	xt_cpuset_format_list(&contents->cpus, &cpus);
	xt_table_add(table, "CPUs");
	xt_table_add(table, "%s", cpus.len ? xt_buffer_borrow_text(&cpus) : "none");
	xt_buffer_release(&cpus);
	xt_table_add(table, "Length");
	xt_table_add(table, "%s%s%s",
		     xt_format_cycles(xt_range_cycles(cursor->range), trace->cpu_khz).text,
		     xt_cursor_has_range(cursor) ? " of " : "",
		     xt_cursor_has_range(cursor)
			     ? xt_format_cycles(trace->end_time, trace->cpu_khz).text
			     : "");
}

static void add_deductions(struct xt_table *table, const struct xt_traced_host *host)
{
	static const char *const rate_sources[] = {
		[XT_FROM_TRACE] = "from the capture",
		[XT_FROM_OPTION] = "from --cpu-hz",
		[XT_FROM_RECORDS] = "estimated from context switches",
	};

	xt_table_add(table, "Clock");
	if (host->cpu_khz)
		xt_table_add(table, "%s kHz, %s", xt_format_count(host->cpu_khz).text,
			     rate_sources[host->rate_source]);
	else
		xt_table_add(table, "unknown");
	if (host->vendor_source < XT_FROM_OPTION)
		return;
	xt_table_add(table, "Read as");
	xt_table_add(table, "%s, %s", host->platform.vendor == XT_VENDOR_AMD ? "AMD" : "Intel",
		     host->vendor_source == XT_FROM_OPTION ? "from --vendor"
							   : "inferred from VM exits");
}

static void add_statedumps(struct xt_table *table, const struct xt_description *description)
{
	const struct xt_kv *host = xt_description_borrow(description, "host");
	const struct xt_kv *snapshot = xt_description_borrow(description, "snapshot");

	for (size_t i = 0; host && i < XT_COUNT(host_keys); i++) {
		xt_table_add(table, "%s", host_keys[i].label);
		xt_table_add(table, "%s", text_or_dash(host, host_keys[i].key));
	}
	for (size_t i = 0; host && i < XT_COUNT(optional_host_keys); i++) {
		if (!xt_kv_borrow_text(host, optional_host_keys[i].key))
			continue;
		xt_table_add(table, "%s", optional_host_keys[i].label);
		xt_table_add(table, "%s", text_or_dash(host, optional_host_keys[i].key));
	}
	if (snapshot && xt_kv_borrow_text(snapshot, "dump")) {
		xt_table_add(table, "Saved");
		xt_table_add(table, "%s, from the memory dump %s", text_or_dash(snapshot, "time"),
			     text_or_dash(snapshot, "dump"));
	} else if (snapshot) {
		xt_table_add(table, "Saved");
		xt_table_add(table, "%s, from a flight recorder%s", text_or_dash(snapshot, "time"),
			     xt_kv_borrow_text(snapshot, "whole_from_tsc")
				     ? " that had overwritten older records"
				     : "");
	}
}

static int print_foreign_facts(const struct xt_cursor *cursor, const struct contents *contents,
			       const struct xt_traced_host *host)
{
	const struct xt_capture *capture = host->segments[0].capture;
	struct xt_table table = { .alignments = "ll" };

	xt_table_add(&table, "CTF trace");
	xt_table_add(&table, "%s, %s records", capture->source.name,
		     xt_format_count(capture->scan.facts.tally.records).text);
	if (cursor->trace->host_count == 1)
		add_measurements(&table, cursor, contents);
	xt_table_add(&table, "Node");
	xt_table_add(&table, "%s", host->node);
	xt_table_add(&table, "Host");
	xt_table_add(&table, "%s", host->name);
	xt_table_add(&table, "Began");
	xt_table_add(&table, "%s",
		     xt_description_borrow_text(&host->description, "host", "time") ?: "-");
	return xt_table_print(&table);
}

/* With one host, what is true of the whole trace goes into its table. */
static int print_facts(const struct xt_cursor *cursor, const struct contents *contents,
		       const struct xt_traced_host *host)
{
	const char *part = xt_description_borrow_text(&host->segments[0].capture->scan.description,
						      "part", "number");
	struct xt_table table = { .alignments = "ll" };

	for (size_t i = 0; i < host->segment_count; i++)
		add_capture(&table, &host->segments[i].capture->source);
	if (cursor->trace->host_count == 1)
		add_measurements(&table, cursor, contents);
	add_deductions(&table, host);
	if (host->pool) {
		xt_table_add(&table, "Clock bound");
		xt_table_add(&table, "%s from the pool's clock",
			     xt_format_duration(host->pool_bound_ns).text);
	}
	add_statedumps(&table, &host->description);
	if (part) {
		xt_table_add(&table, "Part");
		xt_table_add(&table, "%s%s", part,
			     host->segment_count > 1 ? ", and later ones" : "");
	}
	return xt_table_print(&table);
}

static void add_life(struct xt_table *table, const struct xt_kv *domain)
{
	const char *shutdown = xt_kv_borrow_text(domain, "shutdown");
	bool was_created = xt_kv_borrow_text(domain, "created");
	const char *end = shutdown			       ? shutdown
			  : xt_kv_borrow_text(domain, "ended") ? "destroyed"
							       : "";

	xt_table_add(table, "%s%s%s", was_created ? "created" : "", was_created && *end ? ", " : "",
		     end);
}

static int print_domains(const struct xt_description *description)
{
	struct xt_table table = { .alignments = "rllrrrllll" };

	if (!xt_description_borrow(description, "domain"))
		return 0;
	for (size_t key = 0; key < XT_COUNT(domain_keys); key++)
		xt_table_add(&table, "%s", domain_keys[key].label);
	xt_table_add(&table, "MEANWHILE");
	for (size_t i = 0; i < description->count; i++) {
		if (!xt_kv_is(&description->items[i], "domain"))
			continue;
		for (size_t key = 0; key < XT_COUNT(domain_keys); key++)
			xt_table_add(&table, "%s",
				     text_or_dash(&description->items[i], domain_keys[key].key));
		add_life(&table, &description->items[i]);
	}
	putchar('\n');
	return xt_table_print(&table);
}

static void print_notices(const struct xt_description *description)
{
	if (xt_description_borrow(description, "notice"))
		putchar('\n');
	for (size_t i = 0; i < description->count; i++) {
		const struct xt_kv *item = &description->items[i];

		if (xt_kv_is(item, "notice"))
			xt_print_line("At %s: %s [%s]", text_or_dash(item, "time"),
				      text_or_dash(item, "text"), text_or_dash(item, "tag"));
	}
}

static int print_text(const struct xt_cursor *cursor, const struct contents *contents)
{
	const struct xt_trace *trace = cursor->trace;
	struct xt_table table = { .alignments = "ll" };

	if (xt_crashes_print(trace))
		return -ENOMEM;
	if (trace->host_count > 1) {
		add_measurements(&table, cursor, contents);
		if (xt_table_print(&table))
			return -ENOMEM;
	}
	for (const struct xt_traced_host *host = trace->hosts;
	     host < trace->hosts + trace->host_count; host++) {
		if (trace->host_count > 1)
			putchar('\n');
		if ((host->node ? print_foreign_facts : print_facts)(cursor, contents, host) ||
		    print_domains(&host->description))
			return -ENOMEM;
		print_notices(&host->description);
	}
	if (xt_info_print_nodes(trace))
		return -ENOMEM;
	if (!contents->traffic)
		return 0;
	putchar('\n');
	return xt_flows_print_summary(trace, contents->traffic);
}

static int answer(struct xt_reading *reading, struct xt_cursor *cursor, struct xt_error *err)
{
	struct xt_totals traffic = { .most_extremes = EARLY_RECEIVES_SHOWN };
	struct contents contents = { cursor->trace,
				     .traffic = xt_traffic_is_recorded(cursor) ? &traffic : NULL };

	int result = count_contents(cursor, &contents, err);
	if (result == 0 && contents.traffic)
		result = xt_totals_gather(&traffic, cursor, err);
	xt_reading_end_progress(reading);
	if (result == 0 && (reading->as_json ? xt_info_print_json(cursor, contents.records,
								  &contents.cpus, contents.traffic)
					     : print_text(cursor, &contents)))
		result = XT_FAIL_MEMORY(err);
	if (result == 0)
		xt_flows_explain_early(cursor->trace, &traffic);
	xt_totals_release(&traffic);
	return result;
}

int xt_command_info(int argc, char **argv, struct xt_console *console)
{
	static const struct xt_syntax syntax = {
		.command = "xentrail info",
		.operands = "FILE...",
		.about =
			"Say what a trace holds: its records, losses and length, and the host, domains and\n"
			"crashes that it describes; and of a recording, its nodes.\n" XT_ABOUT_FILES,
		.examples = "xentrail info sched.trace",
		.manual = "xentrail(1)",
		.options = xt_json_options,
		.shared_options = xt_reading_options,
		.apply = xt_reading_apply,
	};
	struct xt_reading reading = { .console = console };

	return xt_reading_main(&reading, &syntax, argc, argv, answer);
}
