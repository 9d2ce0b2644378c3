#include "dom0/store/foresight.h"

#include "formats/base/units.h"

/* A vCPU that never changes state has no record, and would be missing from the answers. */
static void expect_described(const struct xt_domains *domains, struct xt_tracker *tracker)
{
	for (size_t i = 0; i < domains->count; i++) {
		const struct xt_known_domain *domain = &domains->list[i];
		uint64_t count = 0;

		xt_item_get_number(domain->item, "vcpus", &count);
		for (uint64_t vcpu = 0;
		     domain->id < XT_DOMAIN_IDLE && vcpu < xt_min(count, XT_MAX_VCPUS); vcpu++)
			xt_tracker_expect(tracker, &(struct xt_foresight){ { domain->id, vcpu },
									   XT_RUNSTATE_UNKNOWN });
	}
}

/*
 * A vCPU whose first record is a run had been waiting, unless a skew put its wake-up later. Then
 * its changes do not lead from its first state to its last.
 */
static void doubt_first_waits(const struct xt_leg *leg, struct xt_tracker *tracker)
{
	const struct xt_survey *survey = &leg->capture->survey;

	for (size_t i = 0; !survey->facts.losses && !leg->lacks_beginning && i < survey->vcpu_count;
	     i++) {
		const struct xt_vcpu_facts *vcpu = &survey->vcpus[i];

		if (vcpu->first_state == XT_RUNNABLE && vcpu->who.domain < XT_DOMAIN_IDLE &&
		    vcpu->balances[XT_RUNNABLE] >= (vcpu->last_state == XT_RUNNABLE))
			xt_tracker_expect(tracker,
					  &(struct xt_foresight){ vcpu->who, XT_RUNSTATE_UNKNOWN,
								  .doubts_first_wait = true });
	}
}

void xt_foresee(const struct xt_traced_host *host, bool stops_early, struct xt_tracker *tracker)
{
	uint64_t first_gap_tsc = UINT64_MAX;

	expect_described(&host->domains, tracker);
	if (host->first_leg && !host->skews)
		doubt_first_waits(host->first_leg, tracker);
	for (size_t leg = 0; stops_early && leg < host->leg_count; leg++) {
		const struct xt_survey *survey = &host->legs[leg].capture->survey;

		if (survey->facts.losses)
			first_gap_tsc = xt_min(first_gap_tsc, survey->facts.first_loss_tsc);
		/* A first record at the very end of what is whole still vouches for the time
		 * before. */
		if (host->legs[leg].hole_end_tsc)
			first_gap_tsc = xt_min(first_gap_tsc, host->legs[leg].whole_to_tsc + 1);
		for (size_t i = 0; i < survey->vcpu_count; i++) {
			const struct xt_vcpu_facts *vcpu = &survey->vcpus[i];

			xt_tracker_expect(
				tracker,
				&(struct xt_foresight){
					vcpu->who,
					vcpu->first_tsc < first_gap_tsc && survey->facts.changes
						? vcpu->first_state
						: XT_RUNSTATE_UNKNOWN,
					vcpu->first_cpu,
					xt_survey_count_unbalanced(survey, vcpu) > 0 });
		}
		if (xt_capture_count_breaks(host->legs[leg].capture))
			first_gap_tsc = xt_min(first_gap_tsc, survey->facts.tally.last_tsc);
	}
}

void xt_doubts_explain(const struct xt_trace *trace, const struct xt_traced_host *host,
		       const struct xt_doubts *doubts)
{
	const struct xt_notes *notes = &trace->options.capture.notes;
	const char *name = xt_traced_host_borrow_file(host);

	if (!doubts->knows_any_state)
		xt_note(notes, "no-runstates",
			"%s has no runstate records%s; record with -e sched.min, or with all events",
			name, xt_trace_has_range(trace) ? " for this range" : "");
	if (xt_traced_host_has_unmeasured_skew(host))
		xt_note(notes, "tsc-skew",
			"%s: the records of different CPUs are out of order, so their counters have a skew, which could not be measured; only the time that vCPUs ran is known. A capture with -e sched.min,sched.verbose measures it best",
			name);
	else if (host->coverage.lacks_cpus)
		xt_note(notes, "untraced-cpus",
			"%s covers only some CPUs, so only the time that a vCPU ran on those is known",
			name);
	else if (doubts->unrecorded_changes)
		xt_note(notes, "untraced-cpus",
			"%s: %s times, a vCPU changed state without a record, as it does on a CPU that is not traced; that time is counted as unknown",
			name, xt_format_count(doubts->unrecorded_changes).text);
	if (doubts->impossible_vcpus)
		xt_note(notes, "limit",
			"%s: %s records are left out, since they name a vCPU past the limits of %d in a domain and %d in all",
			name, xt_format_count(doubts->impossible_vcpus).text, XT_MAX_VCPUS,
			XT_ROSTER_MAX_VCPUS);
}
