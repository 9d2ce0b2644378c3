#include "dom0/cli/info_nodes.h"

#include "dom0/render/table.h"
#include "formats/base/units.h"

static uint64_t find_bound_ns(const struct xt_trace *trace, const struct xt_run *run)
{
	return xt_cycles_to_ns(run->clock.bound_cycles, trace->hosts[run->host].cpu_khz ?: 1);
}

static const char *name_method(const struct xt_run *run)
{
	return run->clock.follows_xen ? "xen-offset" : xt_anchor_methods[run->clock.method];
}

static void add_row(struct xt_table *table, const struct xt_trace *trace, const struct xt_run *run)
{
	const struct xt_node_counts *counts = &run->counts;

	xt_table_add(table, "%s", run->name);
	if (run->source.domain == XT_DOMAIN_UNKNOWN)
		xt_table_add(table, "-");
	else
		xt_table_add(table, "%u", run->source.domain);
	xt_table_add(table, "%s", run->kernel ?: "-");
	xt_table_add(table, "%s", xt_format_count(counts->events).text);
	xt_table_add(table, "%s%s", xt_format_count(counts->tally.lost).text,
		     counts->tally.gaps ? "+" : "");
	xt_table_add(table, "%s", xt_format_count(counts->overwritten).text);
	xt_table_add(table, "%s%s", run->ending ?: "none", run->is_pulled ? "" : ", not pulled");
	xt_table_add(table, "%s", run->clock.anchors ? name_method(run) : "-");
	xt_table_add(table, "%s",
		     run->clock.anchors ? xt_format_duration(find_bound_ns(trace, run)).text : "-");
	xt_table_add(table, "%s", xt_format_count(run->clock.anchors).text);
}

static int print_recording(const struct xt_trace *trace, const struct xt_recording *recording)
{
	struct xt_table table = { .alignments = "lrlrrrllrr" };

	putchar('\n');
	xt_print_line("Recording %s%s", recording->name,
		      recording->is_complete ? "" : " (not complete)");
	for (size_t i = 0; i < recording->probe_count; i++)
		xt_print_line("Probe %s", recording->probes[i]);
	for (size_t i = 0; i < recording->omission_count; i++) {
		const struct xt_omission *omission = &recording->omissions[i];

		xt_print_line("Left out%s%s: %s [%s]", omission->node ? " on " : "",
			      omission->node ?: "", omission->text, omission->tag);
	}
	if (!recording->run_count)
		return 0;
	putchar('\n');
	xt_table_add_headings(
		&table, "NODE DOMAIN KERNEL EVENTS LOST OVERWRITTEN ENDING CLOCK BOUND ANCHORS");
	for (size_t i = 0; i < recording->run_count; i++)
		add_row(&table, trace, &recording->runs[i]);
	return xt_table_print(&table);
}

int xt_info_print_nodes(const struct xt_trace *trace)
{
	for (size_t i = 0; i < trace->options.recording_count; i++) {
		if (print_recording(trace, trace->options.recordings[i]))
			return -ENOMEM;
	}
	return 0;
}

static void set_counts(struct xt_json *json, json_t *node, const struct xt_node_counts *counts)
{
	xt_json_set(json, node, "events", xt_json_count(counts->events));
	xt_json_set(json, node, "discarded", xt_json_count(counts->discarded));
	xt_json_set(json, node, "overwritten", xt_json_count(counts->overwritten));
	xt_json_set(json, node, "missing", xt_json_count(counts->missing));
	xt_json_set(json, node, "invalid", xt_json_count(counts->invalid));
	xt_json_set(json, node, "outside", xt_json_count(counts->outside));
	xt_json_set(json, node, "lost", xt_json_count(counts->tally.lost));
	xt_json_set(json, node, "gaps", xt_json_count(counts->tally.gaps));
}

static void add_node(struct xt_json *json, json_t *list, const struct xt_trace *trace,
		     const struct xt_run *run)
{
	json_t *node = xt_json_append(json, list, json_object());
	bool has_clock = run->clock.anchors;

	xt_json_set(json, node, "name", xt_json_text(run->name));
	xt_json_set(json, node, "host", xt_json_text(trace->hosts[run->host].name));
	xt_json_set(json, node, "domain",
		    run->source.domain == XT_DOMAIN_UNKNOWN ? json_null()
							    : xt_json_count(run->source.domain));
	xt_json_set(json, node, "uuid", xt_json_text(run->uuid));
	xt_json_set(json, node, "kernel", xt_json_text(run->kernel));
	xt_json_set(json, node, "agent", xt_json_text(run->agent));
	xt_json_set(json, node, "folder",
		    xt_json_text(xt_scratch_name(trace->options.capture.scratch, run->dir).text));
	set_counts(json, node, &run->counts);
	xt_json_set(json, node, "ending", xt_json_text(run->ending));
	xt_json_set(json, node, "is_pulled", json_boolean(run->is_pulled));
	xt_json_set(json, node, "clock_method", xt_json_text(has_clock ? name_method(run) : NULL));
	xt_json_set(json, node, "clock_bound_ns",
		    has_clock ? xt_json_count(find_bound_ns(trace, run)) : json_null());
	xt_json_set(json, node, "clock_jumps", xt_json_count(run->clock.jumps));
	xt_json_set(json, node, "anchors", xt_json_count(run->clock.anchors));
}

static void add_omissions(struct xt_json *json, json_t *list, const struct xt_recording *recording)
{
	for (size_t i = 0; i < recording->omission_count; i++) {
		json_t *object = xt_json_append(json, list, json_object());

		xt_json_set(json, object, "node", xt_json_text(recording->omissions[i].node));
		xt_json_set(json, object, "tag", xt_json_text(recording->omissions[i].tag));
		xt_json_set(json, object, "text", xt_json_text(recording->omissions[i].text));
	}
}

void xt_info_set_nodes(struct xt_json *json, json_t *root, const struct xt_trace *trace)
{
	const struct xt_counts tally = xt_trace_sum_tallies(trace);
	bool is_complete = !trace->options.lacks_input;

	if (!trace->options.recording_count)
		return;

	json_t *nodes = xt_json_set(json, root, "nodes", json_array());
	json_t *probes = xt_json_set(json, root, "probes", json_array());
	json_t *left_out = xt_json_set(json, root, "left_out", json_array());
	for (size_t i = 0; i < trace->run_count; i++)
		add_node(json, nodes, trace, trace->runs[i]);
	for (size_t i = 0; i < trace->options.recording_count; i++) {
		const struct xt_recording *recording = trace->options.recordings[i];

		for (size_t k = 0; k < recording->probe_count; k++)
			xt_json_append(json, probes, xt_json_text(recording->probes[k]));
		add_omissions(json, left_out, recording);
		is_complete &= recording->is_complete;
	}
	xt_json_set(json, root, "is_complete", json_boolean(is_complete));
	xt_json_set(json, root, "xen_lost_records", xt_json_count(trace->tally.lost));
	xt_json_set(json, root, "xen_lost_records_exact",
		    json_boolean(!trace->tally.gaps && !trace->breaks));
	xt_json_set(json, root, "lost_records", xt_json_count(tally.lost));
	xt_json_set(json, root, "lost_records_exact", json_boolean(!tally.gaps && !trace->breaks));
}
