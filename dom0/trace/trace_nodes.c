/* What a trace's recordings add to it. */
#include <stdlib.h>

#include "dom0/trace/opening.h"
#include "formats/base/units.h"

enum {
	MAX_RUNS = UINT16_MAX,
	LOSS_NOTES = 10,
};

static uint16_t find_host(const struct xt_trace *trace, const struct xt_capture *capture)
{
	for (size_t host = 0; host < trace->host_count; host++) {
		for (size_t i = 0; i < trace->hosts[host].segment_count; i++) {
			if (trace->hosts[host].segments[i].capture == capture)
				return host;
		}
	}
	return 0;
}

static void widen(struct xt_traced_host *host, uint64_t first_tsc, uint64_t last_tsc)
{
	host->first_tsc = host->last_tsc ? xt_min(host->first_tsc, first_tsc) : first_tsc;
	host->last_tsc = xt_max(host->last_tsc, last_tsc);
}

static int join_recording(struct xt_trace *trace, const struct xt_recording *recording,
			  struct xt_error *err)
{
	uint16_t number = find_host(trace, recording->capture);
	struct xt_traced_host *host = &trace->hosts[number];
	const struct xt_counts *tally = &recording->counts.tally;

	if (trace->run_count + recording->run_count > MAX_RUNS)
		return XT_FAIL(err, E2BIG, "limit",
			       "the recordings have more than the limit of %s runs of nodes",
			       xt_format_count(MAX_RUNS).text);
	XT_EACH (run, recording->runs, recording->run_count) {
		if (!XT_APPEND(trace->runs, trace->run_count, run))
			return XT_FAIL_MEMORY(err);
		run->source.number = trace->run_count;
		run->host = number;
	}
	xt_node_counts_add(&trace->node_counts, &recording->counts);
	trace->node_counts.tally.gaps += recording->missing_runs;
	trace->breaks += recording->lacks_xen;
	if (tally->records)
		widen(host, tally->first_tsc, tally->last_tsc);
	return 0;
}

int xt_trace_join_nodes(struct xt_trace *trace, struct xt_error *err)
{
	for (size_t i = 0; i < trace->options.recording_count; i++) {
		if (join_recording(trace, trace->options.recordings[i], err))
			return -EINVAL;
	}
	/* A host with no event at all still has its place among others. */
	for (size_t i = 0; i < trace->options.recording_count; i++) {
		const struct xt_recording *recording = trace->options.recordings[i];
		struct xt_traced_host *host = &trace->hosts[find_host(trace, recording->capture)];

		if (!host->last_tsc)
			widen(host, recording->tsc, recording->tsc);
	}
	return 0;
}

const struct xt_run *xt_trace_find_run(const struct xt_trace *trace, uint16_t host, uint16_t domain)
{
	for (size_t i = trace->run_count; i--;) {
		if (trace->runs[i]->host == host && trace->runs[i]->source.domain == domain)
			return trace->runs[i];
	}
	return NULL;
}

static void explain_run(const struct xt_run *run, const struct xt_notes *notes)
{
	const struct xt_counts *tally = &run->counts.tally;

	if (xt_run_is_cut(run))
		xt_note(notes, "node-cut", "%s lost %s events, and its end is missing (%s)",
			run->dir, xt_format_count(tally->lost).text,
			!run->ending	 ? "it had not ended"
			: run->is_pulled ? run->ending
					 : "not all was pulled");
	else
		xt_note(notes, "node-losses", "%s lost %s events%s", run->dir,
			xt_format_count(tally->lost).text,
			tally->gaps ? ", and has gaps of unknown size" : "");
}

void xt_trace_explain_node_losses(const struct xt_trace *trace)
{
	const struct xt_notes *notes = &trace->options.capture.notes;
	size_t count = 0;

	for (size_t i = 0; i < trace->run_count; i++) {
		const struct xt_counts *tally = &trace->runs[i]->counts.tally;

		if ((tally->lost || tally->gaps) && count++ < LOSS_NOTES)
			explain_run(trace->runs[i], notes);
	}
	if (count > LOSS_NOTES)
		xt_note(notes, "node-losses", "so did %zu more nodes; `xentrail info` lists them",
			count - LOSS_NOTES);
}
