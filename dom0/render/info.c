#include "dom0/render/info.h"

#include "dom0/render/crashes.h"

/* The events that were asked for. */
struct contents {
	const struct xt_trace *trace;
	uint64_t records;
	struct xt_cpuset cpus;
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

static const char *text_or_dash(const struct xt_kv *item, const char *key)
{
	return xt_kv_borrow_text(item, key) ?: "-";
}

static void append_losses(struct xt_answer *answer, uint64_t lost, uint64_t gaps)
{
	xt_answer_append(answer, "%s", xt_format_count(lost).text);
	if (gaps)
		xt_answer_append(answer, ", and %s %s of unknown size", xt_format_count(gaps).text,
				 gaps == 1 ? "gap" : "gaps");
}

static void show_contents(struct xt_answer *answer, const struct xt_cursor *cursor,
			  const struct contents *contents)
{
	static const char *const endings[] = {
		[XT_ENDING_COMPLETE] = "complete",
		[XT_ENDING_UNKNOWN] = "unknown: this kind of capture does not mark its end",
		[XT_ENDING_CONTINUED] = "continued in a later part",
		[XT_ENDING_INCOMPLETE] = "incomplete: some records are missing",
	};
	const struct xt_trace *trace = cursor->trace;
	const struct xt_counts *nodes = &trace->node_counts.tally;
	struct xt_buffer cpus = { 0 };

	xt_answer_show(answer, "Records", "%s", xt_format_count(contents->records).text);
	if (!xt_cursor_is_everything(cursor))
		xt_answer_append(answer, " of %s",
				 xt_format_count(xt_trace_sum_tallies(trace).records).text);
	xt_answer_show(answer, "Lost", "%s", "");
	append_losses(answer, trace->tally.lost, trace->tally.gaps + trace->breaks);
	/* A guest can claim any number, which must not hide what Xen lost. */
	if (nodes->lost || nodes->gaps) {
		xt_answer_append(answer, " by Xen; by the nodes' own count, ");
		append_losses(answer, nodes->lost, nodes->gaps);
	}
	xt_answer_show(answer, "Ending", "%s", endings[trace->ending]);
	xt_cpuset_format_list(&contents->cpus, &cpus);
	xt_answer_show(answer, "CPUs", "%s", cpus.len ? xt_buffer_borrow_text(&cpus) : "none");
	xt_answer_release_buffer(answer, &cpus);
	xt_answer_show(answer, "Length", "%s",
		       xt_format_cycles(xt_range_cycles(cursor->range), trace->cpu_khz).text);
	if (xt_cursor_has_range(cursor))
		xt_answer_append(answer, " of %s",
				 xt_format_cycles(trace->end_time, trace->cpu_khz).text);
}

static void show_capture(struct xt_answer *answer, const struct xt_traced_host *host,
			 const struct xt_capture *capture)
{
	const struct xt_source *source = &capture->source;
	const char *form = xt_format_variant_describe(source->form);

	if (host->node)
		xt_answer_show(answer, "CTF trace", "%s, %s records", source->name,
			       xt_format_count(capture->scan.facts.tally.records).text);
	else if (source->file_fd < 0 && !source->size)
		xt_answer_show(answer, "Capture", "none of Xen in %s", source->name);
	else if (source->form.old_record_bytes)
		xt_answer_show(answer, "Capture", "%s, %s", source->name, form);
	else
		xt_answer_show(answer, "Capture", "%s, %s%s%s%s", source->name,
			       xt_format_size(source->size).text,
			       source->was_compressed ? " uncompressed" : "", form ? ", " : "",
			       form ?: "");
}

static void show_deductions(struct xt_answer *answer, const struct xt_traced_host *host)
{
	static const char *const rate_sources[] = {
		[XT_FROM_TRACE] = "from the capture",
		[XT_FROM_OPTION] = "from --cpu-hz",
		[XT_FROM_RECORDS] = "estimated from context switches",
	};

	if (host->cpu_khz)
		xt_answer_show(answer, "Clock", "%s kHz, %s", xt_format_count(host->cpu_khz).text,
			       rate_sources[host->rate_source]);
	else
		xt_answer_show(answer, "Clock", "unknown");
	if (host->vendor_source >= XT_FROM_OPTION)
		xt_answer_show(answer, "Read as", "%s, %s",
			       host->platform.vendor == XT_VENDOR_AMD ? "AMD" : "Intel",
			       host->vendor_source == XT_FROM_OPTION ? "from --vendor"
								     : "inferred from VM exits");
	if (host->pool)
		xt_answer_show(answer, "Clock bound", "%s from the pool's clock",
			       xt_format_duration(host->pool_bound_ns).text);
}

static void show_metadata(struct xt_answer *answer, const struct xt_traced_host *host)
{
	static const struct {
		const char *key;
		const char *label;
		bool is_optional;
	} fields[] = {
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
		{ "chosen_domains", "Chosen domains", true },
		{ "xen_features", "Xen features", true },
	};
	const struct xt_kv *item = xt_description_borrow(&host->description, "host");
	const struct xt_kv *snapshot = xt_description_borrow(&host->description, "snapshot");
	const char *part = xt_description_borrow_text(&host->segments->capture->scan.description,
						      "part", "number");
	uint64_t held_ns;
	uint64_t keep_ns = xt_capture_find_shortfall(host->segments->capture, &held_ns);

	for (size_t i = 0; item && i < XT_COUNT(fields); i++) {
		if (!fields[i].is_optional || xt_kv_borrow_text(item, fields[i].key))
			xt_answer_show(answer, fields[i].label, "%s",
				       text_or_dash(item, fields[i].key));
	}
	if (snapshot && xt_kv_borrow_text(snapshot, "dump"))
		xt_answer_show(answer, "Saved", "%s, from the memory dump %s",
			       text_or_dash(snapshot, "time"), text_or_dash(snapshot, "dump"));
	else if (snapshot)
		xt_answer_show(answer, "Saved", "%s, from a flight recorder%s",
			       text_or_dash(snapshot, "time"),
			       xt_kv_borrow_text(snapshot, "whole_from_tsc")
				       ? " that had overwritten older records"
				       : "");
	if (keep_ns)
		xt_answer_show(answer, "Held", "only the last %s of the %s of --keep",
			       xt_format_duration(held_ns).text, xt_format_duration(keep_ns).text);
	if (part)
		xt_answer_show(answer, "Part", "%s%s", part,
			       host->segment_count > 1 ? ", and later ones" : "");
}

/* With one host, what is true of the whole trace is shown among its facts. */
static void show_host(struct xt_answer *answer, const struct xt_cursor *cursor,
		      const struct contents *contents, const struct xt_traced_host *host)
{
	if (cursor->trace->host_count > 1)
		xt_answer_blank_line(answer);
	for (size_t i = 0; i < host->segment_count; i++)
		show_capture(answer, host, host->segments[i].capture);
	if (cursor->trace->host_count == 1)
		show_contents(answer, cursor, contents);
	if (host->node) {
		xt_answer_show(answer, "Node", "%s", host->node);
		xt_answer_show(answer, "Host", "%s", host->name);
		xt_answer_show(answer, "Began", "%s",
			       xt_description_borrow_text(&host->description, "host", "time")
				       ?: "-");
	} else {
		show_deductions(answer, host);
		show_metadata(answer, host);
	}
}

/* All of its fields but its kind. */
static void set_item(struct xt_answer *object, const struct xt_kv *item)
{
	struct xt_kv_field field;

	for (size_t position = 0; xt_kv_next(item, &position, &field);) {
		if (strcmp(field.key, "kind") != 0)
			xt_answer_set(object, field.key,
				      field.is_number ? XT_AS_COUNT(field.number)
						      : XT_AS_TEXT(field.text));
	}
}

static void show_domain(struct xt_answer *row, const struct xt_kv *domain)
{
	static const char *const keys[] = { "domain", "name", "type", "vcpus", "weight", "cap" };
	const char *hard = text_or_dash(domain, "affinity");
	const char *soft = xt_kv_borrow_text(domain, "soft_affinity");
	bool was_created = xt_kv_borrow_text(domain, "created");
	const char *end = xt_kv_borrow_text(domain, "shutdown")
				  ?: xt_kv_borrow_text(domain, "ended") ? "destroyed"
									: "";

	for (size_t i = 0; i < XT_COUNT(keys); i++)
		xt_answer_show(row, NULL, "%s", text_or_dash(domain, keys[i]));
	if (soft && strcmp(soft, hard) != 0)
		xt_answer_show(row, NULL, "%s (soft %s)", hard, soft);
	else
		xt_answer_show(row, NULL, "%s", hard);
	xt_answer_show(row, NULL, "%s", text_or_dash(domain, "pool_name"));
	xt_answer_show(row, NULL, "%s", text_or_dash(domain, "uuid"));
	xt_answer_show(row, NULL, "%s%s%s", was_created ? "created" : "",
		       was_created && *end ? ", " : "", end);
}

static void show_notice(struct xt_answer *row, const struct xt_kv *notice)
{
	xt_answer_line(row, "At %s: %s [%s]", text_or_dash(notice, "time"),
		       text_or_dash(notice, "text"), text_or_dash(notice, "tag"));
}

/* The kinds of metadata of which a host may have several. Text has crashes before all else. */
static const struct listed_kind {
	const char *kind;
	const char *key;
	bool is_shown;
	const char *headings;
	void (*describe)(struct xt_answer *row, const struct xt_kv *item);
} listed_kinds[] = {
	{ "domain", "domains", true,
	  ">DOMAIN NAME TYPE >VCPUS >WEIGHT >CAP AFFINITY POOL UUID MEANWHILE", show_domain },
	{ "crash", "crashes", false, NULL, xt_render_crash_findings },
	{ "notice", "notices", true, NULL, show_notice },
};

static void add_items(struct xt_answer *list, const struct listed_kind *listed,
		      const struct xt_trace *trace, const struct xt_traced_host *host)
{
	const struct xt_description *description = &host->description;

	if (!xt_description_borrow(description, listed->kind))
		return;
	if (listed->is_shown)
		xt_answer_blank_line(list);

	struct xt_answer *table = xt_answer_add_table(list, NULL, listed->headings);
	for (size_t i = 0; i < description->count; i++) {
		if (!xt_kv_is(&description->items[i], listed->kind))
			continue;

		struct xt_answer *row = xt_answer_add_row(table);
		set_item(row, &description->items[i]);
		listed->describe(row, &description->items[i]);
		if (trace->host_count > 1)
			xt_answer_set(row, "host", XT_AS_TEXT(host->name));
	}
}

static void set_cpus(struct xt_answer *object, const struct xt_cpuset *cpus)
{
	struct xt_answer *list = xt_answer_add_list(object, "cpus");

	XT_EACH_CPU (cpu, cpus)
		xt_answer_set(list, NULL, XT_AS_ID(cpu));
}

static void set_metadata(struct xt_answer *object, const struct xt_traced_host *host,
			 const struct xt_capture *capture)
{
	static const char *const kinds[] = { "host", "recorder", "snapshot", "part" };
	const struct xt_description *description = &capture->scan.description;
	enum xt_vendor vendor = host->platform.vendor;

	xt_answer_set(object, "cpu_vendor", XT_AS_TEXT(vendor ? xt_vendor_words[vendor] : NULL));
	xt_answer_set(object, "cpu_vendor_source",
		      XT_AS_TEXT(xt_provenance_word(host->vendor_source, "inferred")));
	xt_answer_set(object, "format_version",
		      XT_IF_KNOWN(description->count, XT_AS_ID(XT_KV_VERSION)));
	for (size_t i = 0; i < XT_COUNT(kinds); i++) {
		const struct xt_kv *item = xt_description_borrow(description, kinds[i]);

		if (item)
			set_item(xt_answer_add_object(object, kinds[i]), item);
		else
			xt_answer_set(object, kinds[i], XT_AS_NULL);
	}
}

static void set_capture(struct xt_answer *object, const struct xt_trace *trace,
			const struct xt_traced_host *host, const struct xt_capture *capture)
{
	const struct xt_counts *counts = &capture->scan.facts.tally;
	struct xt_cpuset cpus = xt_capture_list_cpus(capture);

	xt_answer_set(object, "file", XT_AS_TEXT(capture->source.name));
	xt_answer_set(object, "records", XT_AS_COUNT(counts->records));
	xt_answer_set(object, "lost_records", XT_AS_COUNT(counts->lost));
	xt_answer_set(object, "ending", XT_AS_TEXT(xt_ending_name(capture->scan.facts.ending)));
	set_cpus(object, &cpus);
	xt_render_time(object, "start", trace,
		       xt_time_scale_apply(&host->clock, counts->first_tsc));
	xt_render_clock(object, host->cpu_khz, host->rate_source);
	xt_answer_set(object, "pool_bound_ns",
		      XT_IF_KNOWN(host->pool, XT_AS_COUNT(host->pool_bound_ns)));
	set_metadata(object, host, capture);
}

static void add_hosts(struct xt_answer *answer, const struct xt_cursor *cursor,
		      const struct contents *contents)
{
	const struct xt_trace *trace = cursor->trace;
	struct xt_answer *lists[XT_COUNT(listed_kinds)];

	xt_render_crashes(answer, trace);
	xt_answer_set(answer, "records", XT_AS_COUNT(contents->records));
	set_cpus(answer, &contents->cpus);
	xt_render_basics(answer, trace, xt_range_cycles(cursor->range));
	set_metadata(answer, trace->hosts, trace->hosts->segments->capture);
	if (trace->host_count > 1)
		show_contents(answer, cursor, contents);
	for (size_t i = 0; i < XT_COUNT(lists); i++)
		lists[i] = xt_answer_add_list(answer, listed_kinds[i].key);
	for (size_t host = 0; host < trace->host_count; host++) {
		show_host(answer, cursor, contents, &trace->hosts[host]);
		for (size_t i = 0; i < XT_COUNT(lists); i++)
			add_items(lists[i], &listed_kinds[i], trace, &trace->hosts[host]);
	}
}

int xt_render_info(struct xt_answer *answer, struct xt_cursor *cursor, struct xt_totals *traffic,
		   struct xt_error *err)
{
	const struct xt_trace *trace = cursor->trace;
	struct contents contents = { trace };

	if (count_contents(cursor, &contents, err))
		return -EIO;
	add_hosts(answer, cursor, &contents);
	xt_render_recordings(answer, trace);
	if (xt_traffic_is_recorded(cursor)) {
		if (xt_totals_gather(traffic, cursor, err))
			return -EIO;
		xt_answer_blank_line(answer);
		xt_render_traffic(xt_answer_add_object(answer, "sockets"), trace, traffic);
	}
	/* One capture gives the same answer, whatever it is called and however it is stored. */
	if (trace->capture_count < 2)
		return 0;

	struct xt_answer *captures = xt_answer_add_list(answer, "captures");
	XT_EACH (host, trace->hosts, trace->host_count) {
		for (size_t i = 0; i < host->segment_count; i++)
			set_capture(xt_answer_add_object(captures, NULL), trace, host,
				    host->segments[i].capture);
	}
	return 0;
}
