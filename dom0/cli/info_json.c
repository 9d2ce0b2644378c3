#include "dom0/cli/info_json.h"

#include "dom0/cli/flows_output.h"
#include "dom0/cli/info_nodes.h"
#include "dom0/cli/reading.h"
#include "dom0/render/crashes.h"

static void set_cpus(struct xt_json *json, json_t *object, const struct xt_cpuset *cpus)
{
	json_t *list = xt_json_set(json, object, "cpus", json_array());

	for (uint32_t cpu = xt_cpuset_next(cpus, 0); cpu < XT_MAX_CPUS;
	     cpu = xt_cpuset_next(cpus, cpu + 1))
		xt_json_append(json, list, json_integer(cpu));
}

static void set_vendor(struct xt_json *json, json_t *object, const struct xt_traced_host *host)
{
	enum xt_vendor vendor = host->platform.vendor;

	xt_json_set(json, object, "cpu_vendor",
		    xt_json_text(vendor ? xt_vendor_words[vendor] : NULL));
	xt_json_set(json, object, "cpu_vendor_source",
		    json_string(xt_provenance_word(host->vendor_source, "inferred")));
}

static void set_single_items(struct xt_json *json, json_t *object,
			     const struct xt_description *description)
{
	static const char *const kinds[] = { "host", "recorder", "snapshot", "part" };

	xt_json_set(json, object, "format_version",
		    description->count ? json_integer(XT_KV_VERSION) : json_null());
	for (size_t i = 0; i < XT_COUNT(kinds); i++)
		xt_json_set(json, object, kinds[i],
			    xt_json_item(json, xt_description_borrow(description, kinds[i])));
}

static void set_item_list(struct xt_json *json, json_t *root, const char *key,
			  const struct xt_trace *trace, const char *kind)
{
	json_t *list = xt_json_set(json, root, key, json_array());

	for (size_t host = 0; host < trace->host_count; host++) {
		const struct xt_description *description = &trace->hosts[host].description;

		for (size_t i = 0; i < description->count; i++) {
			if (!xt_kv_is(&description->items[i], kind))
				continue;

			json_t *item = xt_json_append(json, list,
						      xt_json_item(json, &description->items[i]));
			if (xt_kv_is(&description->items[i], "crash"))
				xt_crashes_set_json(json, item, &description->items[i]);
			if (trace->host_count > 1)
				xt_json_set(json, item, "host",
					    xt_json_text(trace->hosts[host].name));
		}
	}
}

static void add_capture(struct xt_json *json, json_t *list, const struct xt_trace *trace,
			const struct xt_traced_host *host, const struct xt_capture *capture)
{
	const struct xt_counts *tally = &capture->scan.facts.tally;
	struct xt_cpuset cpus = xt_scan_list_cpus(&capture->scan);
	uint64_t start = xt_time_scale_apply(&host->clock, tally->first_tsc);
	json_t *object = xt_json_append(json, list, json_object());

	xt_json_set(json, object, "file", xt_json_text(capture->source.name));
	xt_json_set(json, object, "records", xt_json_count(tally->records));
	xt_json_set(json, object, "lost_records", xt_json_count(tally->lost));
	xt_json_set(json, object, "ending",
		    xt_json_text(xt_ending_name(capture->scan.facts.ending)));
	set_cpus(json, object, &cpus);
	xt_reading_set_time(json, object, "start", trace, start,
			    trace->cpu_khz ? xt_cycles_to_ns(start, trace->cpu_khz) : 0);
	xt_json_set(json, object, "cpu_khz",
		    host->cpu_khz ? xt_json_count(host->cpu_khz) : json_null());
	xt_json_set(json, object, "cpu_khz_source",
		    json_string(xt_provenance_word(host->rate_source, "estimated")));
	xt_json_set(json, object, "pool_bound_ns",
		    host->pool ? xt_json_count(host->pool_bound_ns) : json_null());
	set_vendor(json, object, host);
	set_single_items(json, object, &capture->scan.description);
}

int xt_info_print_json(const struct xt_cursor *cursor, uint64_t records,
		       const struct xt_cpuset *cpus, const struct xt_totals *traffic)
{
	const struct xt_trace *trace = cursor->trace;
	struct xt_json json = { 0 };
	json_t *root = json_object();

	xt_json_set(&json, root, "records", xt_json_count(records));
	set_cpus(&json, root, cpus);
	xt_reading_set_basics(&json, root, trace, xt_range_cycles(cursor->range));
	set_vendor(&json, root, trace->hosts);
	set_single_items(&json, root, &trace->hosts->segments->capture->scan.description);
	set_item_list(&json, root, "domains", trace, "domain");
	set_item_list(&json, root, "crashes", trace, "crash");
	set_item_list(&json, root, "notices", trace, "notice");
	xt_info_set_nodes(&json, root, trace);
	if (traffic)
		xt_flows_set_summary(&json, xt_json_set(&json, root, "sockets", json_object()),
				     trace, traffic);

	/* One capture gives the same answer, whatever it is called and however it is stored. */
	json_t *captures = trace->capture_count > 1
				   ? xt_json_set(&json, root, "captures", json_array())
				   : NULL;
	for (size_t host = 0; captures && host < trace->host_count; host++) {
		for (size_t i = 0; i < trace->hosts[host].segment_count; i++)
			add_capture(&json, captures, trace, &trace->hosts[host],
				    trace->hosts[host].segments[i].capture);
	}
	return xt_json_print(&json, root);
}
