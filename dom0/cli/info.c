/* `xentrail info`: what a capture holds, and what it says about itself. */
#include <string.h>

#include "dom0/cli/commands.h"
#include "dom0/cli/reading.h"
#include "dom0/cli/table.h"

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

static const struct labelled_key domain_keys[] = {
	{ "domain", "DOMAIN" },	    { "name", "NAME" },	     { "type", "TYPE" },
	{ "vcpus", "VCPUS" },	    { "weight", "WEIGHT" },  { "cap", "CAP" },
	{ "affinity", "AFFINITY" }, { "pool_name", "POOL" }, { "uuid", "UUID" },
};

/* Kinds of which a capture may have many, with their JSON keys. */
static const struct labelled_key listed_kinds[] = {
	{ "domain", "domains" },
	{ "crash", "crashes" },
	{ "notice", "notices" },
};

static const char *text_or_dash(const struct xt_item *item, const char *key)
{
	const char *text = xt_item_borrow_text(item, key);

	return text ? text : "-";
}

static void add_losses(struct xt_table *table, const struct xt_capture *capture)
{
	const struct xt_survey *survey = &capture->survey;
	uint64_t gaps = survey->tally.gaps + survey->damage_count + survey->is_cut;

	xt_table_add(table, "Lost");
	if (gaps)
		xt_table_add(table, "%s, and %s %s of unknown size",
			     xt_format_count(survey->tally.lost).text, xt_format_count(gaps).text,
			     gaps == 1 ? "gap" : "gaps");
	else
		xt_table_add(table, "%s", xt_format_count(survey->tally.lost).text);
}

static void add_measurements(struct xt_table *table, const struct xt_capture *capture)
{
	struct xt_buffer cpus = { 0 };

	xt_table_add(table, "Capture");
	xt_table_add(table, "%s, %s%s", capture->source.name,
		     xt_format_size(capture->source.size).text,
		     capture->source.was_compressed ? " uncompressed" : "");
	xt_table_add(table, "Records");
	xt_table_add(table, "%s", xt_format_count(capture->survey.tally.records).text);
	add_losses(table, capture);
	xt_cpuset_format_list(&capture->survey.cpus, &cpus);
	xt_table_add(table, "CPUs");
	xt_table_add(table, "%s", cpus.len ? xt_buffer_borrow_text(&cpus) : "none");
	xt_buffer_release(&cpus);
	xt_table_add(table, "Length");
	xt_table_add(table, "%s", xt_reading_format_time(capture, xt_capture_cycles(capture)).text);
	xt_table_add(table, "Clock");
	if (capture->cpu_khz)
		xt_table_add(table, "%s kHz, from %s", xt_format_count(capture->cpu_khz).text,
			     capture->rate_source == XT_RATE_FROM_TRACE ? "the capture"
									: "--cpu-hz");
	else
		xt_table_add(table, "unknown");
}

static int print_facts(const struct xt_capture *capture)
{
	const struct xt_item *host = xt_description_borrow(&capture->survey.description, "host");
	const struct xt_item *snapshot =
		xt_description_borrow(&capture->survey.description, "snapshot");
	const struct xt_item *part = xt_description_borrow(&capture->survey.description, "part");
	struct xt_table table = { .alignments = "ll" };

	add_measurements(&table, capture);
	for (size_t i = 0; host && i < XT_COUNT(host_keys); i++) {
		xt_table_add(&table, "%s", host_keys[i].label);
		xt_table_add(&table, "%s", text_or_dash(host, host_keys[i].key));
	}
	if (snapshot) {
		xt_table_add(&table, "Saved");
		xt_table_add(&table, "%s, from a flight recorder%s", text_or_dash(snapshot, "time"),
			     capture->coverage.lacks_beginning
				     ? " that had overwritten older records"
				     : "");
	}
	if (part) {
		xt_table_add(&table, "Part");
		xt_table_add(&table, "%s", text_or_dash(part, "number"));
	}
	if (capture->survey.description.count) {
		xt_table_add(&table, "Format");
		xt_table_add(&table, "version %d", XT_ITEM_VERSION);
	}
	return xt_table_print(&table);
}

static void add_life(struct xt_table *table, const struct xt_item *domain)
{
	const char *shutdown = xt_item_borrow_text(domain, "shutdown");
	bool was_created = xt_item_borrow_text(domain, "created");
	const char *end = shutdown				 ? shutdown
			  : xt_item_borrow_text(domain, "ended") ? "destroyed"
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
		if (!xt_item_is(&description->items[i], "domain"))
			continue;
		for (size_t key = 0; key < XT_COUNT(domain_keys); key++)
			xt_table_add(&table, "%s",
				     text_or_dash(&description->items[i], domain_keys[key].key));
		add_life(&table, &description->items[i]);
	}
	putchar('\n');
	return xt_table_print(&table);
}

/* The bar shows where a guest's text is, so that it cannot pass for ours. */
static void print_log(const char *title, const char *log)
{
	if (!log) {
		printf("\n%s: not available\n", title);
		return;
	}
	printf("\n%s:\n", title);
	while (*log) {
		size_t len = strcspn(log, "\n");
		size_t shown = len;

		while (shown && log[shown - 1] == '\r')
			shown--;
		xt_print_line("  | %.*s", (int)shown, log);
		log += len + (log[len] == '\n');
	}
}

static void print_happenings(const struct xt_description *description)
{
	if (xt_description_borrow(description, "notice"))
		putchar('\n');
	for (size_t i = 0; i < description->count; i++) {
		const struct xt_item *item = &description->items[i];

		if (xt_item_is(item, "notice"))
			xt_print_line("At %s: %s [%s]", text_or_dash(item, "time"),
				      text_or_dash(item, "text"), text_or_dash(item, "tag"));
		if (!xt_item_is(item, "crash"))
			continue;
		putchar('\n');
		xt_print_line("At %s: domain %s (%s) stopped with the reason \"%s\"",
			      text_or_dash(item, "time"), text_or_dash(item, "domain"),
			      text_or_dash(item, "name"), text_or_dash(item, "reason"));
		print_log("The end of Xen's console", xt_item_borrow_text(item, "xen_log"));
		print_log("The end of the guest's console", xt_item_borrow_text(item, "guest_log"));
	}
}

static int print_text(const struct xt_capture *capture)
{
	if (print_facts(capture) || print_domains(&capture->survey.description))
		return -ENOMEM;
	print_happenings(&capture->survey.description);
	return 0;
}

static void set_description(struct xt_json *json, json_t *root,
			    const struct xt_description *description)
{
	static const char *const single_kinds[] = { "host", "recorder", "snapshot", "part" };

	xt_json_set(json, root, "format_version",
		    description->count ? json_integer(XT_ITEM_VERSION) : json_null());
	for (size_t i = 0; i < XT_COUNT(single_kinds); i++)
		xt_json_set(
			json, root, single_kinds[i],
			xt_json_item(json, xt_description_borrow(description, single_kinds[i])));
	for (size_t kind = 0; kind < XT_COUNT(listed_kinds); kind++) {
		json_t *list = xt_json_set(json, root, listed_kinds[kind].label, json_array());

		for (size_t i = 0; i < description->count; i++) {
			if (xt_item_is(&description->items[i], listed_kinds[kind].key))
				xt_json_append(json, list,
					       xt_json_item(json, &description->items[i]));
		}
	}
}

static int print_json(const struct xt_capture *capture)
{
	const struct xt_survey *survey = &capture->survey;
	struct xt_json json = { 0 };
	json_t *root = json_object();

	xt_json_set(&json, root, "records", xt_json_count(survey->tally.records));
	json_t *cpus = xt_json_set(&json, root, "cpus", json_array());
	for (uint32_t cpu = 0; cpu < XT_MAX_CPUS; cpu++) {
		if (xt_cpuset_has(&survey->cpus, cpu))
			xt_json_append(&json, cpus, json_integer(cpu));
	}
	xt_reading_set_basics(&json, root, capture);
	set_description(&json, root, &survey->description);
	return xt_json_print(&json, root);
}

static int answer(struct xt_reading *reading, const struct xt_capture *capture,
		  struct xt_error *err)
{
	xt_reading_end_progress(reading);
	return (reading->as_json ? print_json(capture) : print_text(capture)) ? XT_FAIL_MEMORY(err)
									      : 0;
}

int xt_command_info(int argc, char **argv, struct xt_console *console)
{
	static const struct xt_syntax syntax = {
		.command = "xentrail info",
		.operands = "FILE",
		.about =
			"Say what a capture holds: its records, losses and length, and the host, domains and\n"
			"crashes that it describes. FILE may be compressed with zstd, or be - for stdin.",
		.options = xt_reading_options,
		.apply = xt_reading_apply,
	};
	struct xt_reading reading = { .console = console };

	enum xt_parse_outcome outcome = xt_arguments_parse(&syntax, argc, argv, &reading, console);
	return outcome == XT_PARSED ? xt_reading_run(&reading, &syntax, answer)
				    : xt_arguments_status(outcome);
}
