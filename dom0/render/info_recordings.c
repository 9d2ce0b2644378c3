#include "dom0/render/info.h"
#include "formats/base/units.h"

static void put_clock(struct xt_answer *row, const struct xt_trace *trace, const struct xt_run *run)
{
	const char *method =
		run->clock.follows_xen ? "xen-offset" : xt_anchor_methods[run->clock.method];
	uint32_t khz = trace->hosts[run->host].cpu_khz ?: 1;
	uint64_t anchors = run->clock.anchors;

	xt_answer_put(row, "clock_method", "CLOCK", XT_IF_KNOWN(anchors, XT_AS_TEXT(method)));
	xt_answer_put(
		row, "clock_bound_ns", "BOUND",
		XT_IF_KNOWN(anchors, XT_AS_NS(xt_cycles_to_ns(run->clock.bound_cycles, khz))));
	xt_answer_set(row, "clock_jumps", XT_AS_COUNT(run->clock.jumps));
	xt_answer_put(row, "anchors", "ANCHORS", XT_AS_COUNT(anchors));
}

static void put_node(struct xt_answer *row, const struct xt_trace *trace, const struct xt_run *run)
{
	const struct xt_node_counts *counts = &run->counts;

	xt_answer_put(row, "name", "NODE", XT_AS_TEXT(run->name));
	xt_answer_set(row, "host", XT_AS_TEXT(trace->hosts[run->host].name));
	xt_answer_put(
		row, "domain", "DOMAIN",
		XT_IF_KNOWN(run->source.domain != XT_DOMAIN_UNKNOWN, XT_AS_ID(run->source.domain)));
	xt_answer_set(row, "uuid", XT_AS_TEXT(run->uuid));
	xt_answer_put(row, "kernel", "KERNEL", XT_AS_TEXT(run->kernel));
	xt_answer_set(row, "agent", XT_AS_TEXT(run->agent));
	xt_answer_set(row, "folder",
		      XT_AS_TEXT(xt_scratch_name(trace->options.capture.scratch, run->dir).text));
	xt_answer_put(row, "events", "EVENTS", XT_AS_COUNT(counts->events));
	xt_answer_set(row, "discarded", XT_AS_COUNT(counts->discarded));
	xt_answer_put(row, "overwritten", "OVERWRITTEN", XT_AS_COUNT(counts->overwritten));
	xt_answer_set(row, "missing", XT_AS_COUNT(counts->missing));
	xt_answer_set(row, "invalid", XT_AS_COUNT(counts->invalid));
	xt_answer_set(row, "outside", XT_AS_COUNT(counts->outside));
	xt_answer_put(row, "lost", "LOST", XT_AS_COUNT(counts->tally.lost));
	xt_answer_append(row, "%s", counts->tally.gaps ? "+" : "");
	xt_answer_set(row, "gaps", XT_AS_COUNT(counts->tally.gaps));
	xt_answer_set(row, "ending", XT_AS_TEXT(run->ending));
	xt_answer_set(row, "is_pulled", XT_AS_BOOL(run->is_pulled));
	xt_answer_show(row, "ENDING", "%s%s", run->ending ?: "none",
		       run->is_pulled ? "" : ", not pulled");
	put_clock(row, trace, run);
}

static void put_omission(struct xt_answer *object, const struct xt_omission *omission)
{
	xt_answer_set(object, "node", XT_AS_TEXT(omission->node));
	xt_answer_set(object, "tag", XT_AS_TEXT(omission->tag));
	xt_answer_set(object, "text", XT_AS_TEXT(omission->text));
	xt_answer_line(object, "Left out%s%s: %s [%s]", omission->node ? " on " : "",
		       omission->node ?: "", omission->text, omission->tag);
}

static void add_nodes(struct xt_answer *nodes, const struct xt_trace *trace,
		      const struct xt_recording *recording)
{
	xt_answer_blank_line(nodes);

	struct xt_answer *table = xt_answer_add_table(
		nodes, NULL,
		"NODE >DOMAIN KERNEL >EVENTS >LOST >OVERWRITTEN ENDING CLOCK >BOUND >ANCHORS");
	for (size_t i = 0; i < recording->run_count; i++)
		put_node(xt_answer_add_row(table), trace, &recording->runs[i]);
}

void xt_render_recordings(struct xt_answer *answer, const struct xt_trace *trace)
{
	const struct xt_counts all = xt_trace_sum_tallies(trace);
	bool is_complete = !trace->options.lacks_input;

	if (!trace->options.recording_count)
		return;

	struct xt_answer *nodes = xt_answer_add_list(answer, "nodes");
	struct xt_answer *probes = xt_answer_add_list(answer, "probes");
	struct xt_answer *left_out = xt_answer_add_list(answer, "left_out");
	for (size_t i = 0; i < trace->options.recording_count; i++) {
		const struct xt_recording *recording = trace->options.recordings[i];

		xt_answer_blank_line(answer);
		xt_answer_line(answer, "Recording %s%s", recording->name,
			       recording->is_complete ? "" : " (not complete)");
		for (size_t k = 0; k < recording->probe_count; k++) {
			xt_answer_set(probes, NULL, XT_AS_TEXT(recording->probes[k]));
			xt_answer_line(probes, "Probe %s", recording->probes[k]);
		}
		for (size_t k = 0; k < recording->omission_count; k++)
			put_omission(xt_answer_add_object(left_out, NULL),
				     &recording->omissions[k]);
		if (recording->run_count)
			add_nodes(nodes, trace, recording);
		is_complete &= recording->is_complete;
	}
	xt_answer_set(answer, "is_complete", XT_AS_BOOL(is_complete));
	xt_answer_set(answer, "xen_lost_records", XT_AS_COUNT(trace->tally.lost));
	xt_answer_set(answer, "xen_lost_records_exact",
		      XT_AS_BOOL(!trace->tally.gaps && !trace->breaks));
	/* These two replace Xen's own figures. */
	xt_answer_set(answer, "lost_records", XT_AS_COUNT(all.lost));
	xt_answer_set(answer, "lost_records_exact", XT_AS_BOOL(!all.gaps && !trace->breaks));
}
