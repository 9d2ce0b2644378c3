/* A cursor's trackers: what they cannot learn from its range, and what they could not tell. */
#include <assert.h>
#include <stdlib.h>

#include "dom0/trace/cursor.h"
#include "formats/base/units.h"

/* A vCPU that never changes state has no record, and would be missing from the answers. */
static void expect_described(const struct xt_domains *domains, struct xt_tracker *tracker)
{
	XT_EACH (domain, domains->list, domains->count) {
		uint64_t count = 0;

		xt_kv_get_number(domain->item, "vcpus", &count);
		for (uint64_t vcpu = 0;
		     domain->id < XT_DOMAIN_IDLE && vcpu < xt_min(count, XT_MAX_VCPUS); vcpu++)
			xt_tracker_expect(tracker,
					  &(struct xt_initial_state){ { domain->id, vcpu },
								      XT_RUNSTATE_UNKNOWN });
	}
}

/*
 * A vCPU whose first record is a run had been waiting, unless a skew put its wake-up later. Then
 * its changes do not lead from its first state to its last.
 */
static void doubt_first_waits(const struct xt_segment *segment, struct xt_tracker *tracker)
{
	const struct xt_scan *scan = &segment->capture->scan;

	for (size_t i = 0; !scan->facts.losses && !segment->lacks_beginning && i < scan->vcpu_count;
	     i++) {
		const struct xt_vcpu_facts *vcpu = &scan->vcpus[i];

		if (vcpu->first_state == XT_RUNNABLE && vcpu->who.domain < XT_DOMAIN_IDLE &&
		    vcpu->balances[XT_RUNNABLE] >= (vcpu->last_state == XT_RUNNABLE))
			xt_tracker_expect(
				tracker, &(struct xt_initial_state){ vcpu->who, XT_RUNSTATE_UNKNOWN,
								     .doubts_first_wait = true });
	}
}

/* With @stops_early, also the vCPUs that only later records name, and their first states. */
static void expect_vcpus(const struct xt_traced_host *host, bool stops_early,
			 struct xt_tracker *tracker)
{
	uint64_t first_gap_tsc = UINT64_MAX;

	expect_described(&host->domains, tracker);
	if (host->first_segment && !host->skews)
		doubt_first_waits(host->first_segment, tracker);
	for (size_t segment = 0; stops_early && segment < host->segment_count; segment++) {
		const struct xt_scan *scan = &host->segments[segment].capture->scan;

		if (scan->facts.losses)
			first_gap_tsc = xt_min(first_gap_tsc, scan->facts.first_loss_tsc);
		/* A first record at the last complete instant still tells the state before it. */
		if (host->segments[segment].hole_end_tsc)
			first_gap_tsc =
				xt_min(first_gap_tsc, host->segments[segment].whole_to_tsc + 1);
		XT_EACH (vcpu, scan->vcpus, scan->vcpu_count) {
			xt_tracker_expect(
				tracker,
				&(struct xt_initial_state){
					vcpu->who,
					vcpu->first_tsc < first_gap_tsc && scan->facts.changes
						? vcpu->first_state
						: XT_RUNSTATE_UNKNOWN,
					vcpu->first_cpu,
					xt_scan_count_unbalanced(scan, vcpu) > 0 });
		}
		if (xt_capture_count_breaks(host->segments[segment].capture))
			first_gap_tsc = xt_min(first_gap_tsc, scan->facts.tally.last_tsc);
	}
}

int xt_cursor_track(struct xt_cursor *cursor, bool advances, xt_interval_handler *deliver,
		    void *context, struct xt_error *err)
{
	const struct xt_trace *trace = cursor->trace;

	xt_cursor_stop_tracking(cursor);
	cursor->hosts = calloc(trace->host_count, sizeof(*cursor->hosts));
	for (size_t i = 0; cursor->hosts && i < trace->host_count; i++) {
		struct xt_coverage coverage = trace->hosts[i].coverage;

		coverage.start_time = xt_range_start(cursor->range);
		coverage.end_time = cursor->range.to_time;
		cursor->hosts[i].tracker = xt_tracker_create(&coverage, deliver, context);
		if (!cursor->hosts[i].tracker)
			return XT_FAIL_MEMORY(err);
		/* A live trace also lists domains that have gone, which need no tracking. */
		if (!xt_trace_is_live(trace))
			expect_vcpus(&trace->hosts[i],
				     advances || coverage.end_time < trace->end_time,
				     cursor->hosts[i].tracker);
	}
	cursor->notes_matches = cursor->hosts && xt_cursor_needs_events(cursor);
	return cursor->hosts ? 0 : XT_FAIL_MEMORY(err);
}

void xt_cursor_stop_tracking(struct xt_cursor *cursor)
{
	for (size_t i = 0; cursor->hosts && i < cursor->trace->host_count; i++) {
		xt_tracker_destroy(cursor->hosts[i].tracker);
		xt_vcpu_table_release(&cursor->hosts[i].matched);
	}
	free(cursor->hosts);
	cursor->hosts = NULL;
	cursor->notes_matches = false;
}

int xt_cursor_choose_vcpus(struct xt_cursor *cursor, struct xt_error *err)
{
	return cursor->notes_matches ? xt_cursor_replay(cursor, &(struct xt_listener){ 0 }, err)
				     : 0;
}

void xt_cursor_advance(const struct xt_cursor *cursor, uint64_t time)
{
	for (size_t i = 0; i < cursor->trace->host_count; i++)
		xt_tracker_advance(cursor->hosts[i].tracker, time);
}

static void explain(const struct xt_cursor *cursor, const struct xt_traced_host *host,
		    const struct xt_state_stats *stats)
{
	const struct xt_notes *notes = &cursor->trace->options.capture.notes;
	const char *name = xt_traced_host_borrow_file(host);

	if (!stats->knows_any_state)
		xt_note(notes, "no-runstates",
			"%s has no runstate records%s; record with -e sched.min, or with all events",
			name, xt_cursor_has_range(cursor) ? " for this range" : "");
	if (xt_traced_host_has_unmeasured_skew(host))
		xt_note(notes, "tsc-skew",
			"%s: the records of different CPUs are out of order, so their counters have a skew, which could not be measured; only the time that vCPUs ran is known. A capture with -e sched.min,sched.verbose measures it best",
			name);
	else if (host->coverage.lacks_cpus)
		xt_note(notes, "untraced-cpus",
			"%s covers only some CPUs, so only the time that a vCPU ran on those is known",
			name);
	else if (stats->unrecorded_changes)
		xt_note(notes, "untraced-cpus",
			"%s: %s times, a vCPU changed state without a record, as it does on a CPU that is not traced; that time is counted as unknown",
			name, xt_format_count(stats->unrecorded_changes).text);
	if (stats->impossible_vcpus)
		xt_note(notes, "limit",
			"%s: %s records are left out, since they name a vCPU past the limits of %d in a domain and %d in all",
			name, xt_format_count(stats->impossible_vcpus).text, XT_MAX_VCPUS,
			XT_VCPU_TABLE_MAX_VCPUS);
}

int xt_cursor_finish_host(const struct xt_cursor *cursor, size_t host, bool explains,
			  struct xt_error *err)
{
	struct xt_state_stats stats;

	assert(cursor->hosts && host < cursor->trace->host_count);
	if (xt_tracker_finish(cursor->hosts[host].tracker, &stats))
		return XT_FAIL_MEMORY(err);
	if (explains)
		explain(cursor, &cursor->trace->hosts[host], &stats);
	return 0;
}
