#include "dom0/store/legs.h"

#include <stdlib.h>

#include "formats/base/units.h"

/* Longer than the time slice of credit and credit2, as they are usually set. */
#define MAX_SLICE_NS (100 * XT_NS_PER_MS)

static const struct xt_survey_facts *borrow_facts(const struct xt_leg *leg)
{
	return &leg->capture->survey.facts;
}

static int compare_legs(const void *first, const void *second)
{
	const struct xt_leg *a = first;
	const struct xt_leg *b = second;
	uint64_t a_tsc = borrow_facts(a)->tally.first_tsc;
	uint64_t b_tsc = borrow_facts(b)->tally.first_tsc;

	if (a_tsc != b_tsc)
		return a_tsc < b_tsc ? -1 : 1;
	return strverscmp(a->capture->path, b->capture->path);
}

static struct xt_cpu_facts *find_cpu(const struct xt_leg *leg, uint32_t cpu)
{
	const struct xt_survey *survey = &leg->capture->survey;

	return cpu < survey->cpu_count ? &survey->cpus[cpu].facts : NULL;
}

/* A statement stands in for a handover that a CPU lacks, even on one that has no records. */
static void take_sightings(struct xt_traced_host *host, const struct xt_leg *leg)
{
	const struct xt_survey *survey = &leg->capture->survey;
	bool shows_silence = xt_capture_shows_silence(leg->capture);
	bool is_known = false;
	uint64_t whole_from_tsc = xt_capture_whole_from_tsc(leg->capture, &is_known);

	for (uint32_t cpu = 0; survey->facts.changes && cpu < survey->cpu_count; cpu++) {
		struct xt_cpu_facts *facts = &survey->cpus[cpu].facts;

		if (facts->sighting.tsc < xt_max(whole_from_tsc, 1) ||
		    xt_is_somebody(facts->first_running) || !(facts->end || shows_silence))
			continue;
		facts->first_running = facts->sighting.who;
		facts->handovers++;
		xt_cpuset_add(&host->cpus, cpu);
	}
}

/* Among rotated parts, who runs on a CPU as one begins may be said only in another. */
static void share_runners(const struct xt_leg *first, const struct xt_leg *end, uint32_t cpu)
{
	struct xt_vcpu_id running = XT_NOBODY;
	bool has_settled = false;
	uint64_t handovers = 0;

	for (const struct xt_leg *leg = first; leg < end; leg++) {
		const struct xt_cpu_facts *facts = find_cpu(leg, cpu);

		if (!facts)
			continue;
		if (!has_settled && xt_is_somebody(facts->first_running))
			running = facts->first_running;
		has_settled |= facts->has_settled;
		handovers += facts->handovers;
	}
	for (const struct xt_leg *leg = first; leg < end; leg++) {
		struct xt_cpu_facts *facts = find_cpu(leg, cpu);

		if (facts) {
			facts->handovers = handovers;
			facts->first_running = running;
			running = facts->has_settled ? facts->last_running : running;
		}
		if (leg->capture->survey.damage_count)
			running = XT_NOBODY;
	}
}

static void join_parts(struct xt_traced_host *host)
{
	const struct xt_leg *all_end = host->legs + host->leg_count;

	for (const struct xt_leg *first = host->legs, *end = first; first < all_end; first = end) {
		while (++end < all_end && xt_capture_continues(end->capture, end[-1].capture))
			continue;
		for (uint32_t cpu = xt_cpuset_next(&host->cpus, 0);
		     end - first > 1 && cpu < XT_MAX_CPUS;
		     cpu = xt_cpuset_next(&host->cpus, cpu + 1))
			share_runners(first, end, cpu);
	}
}

/* The corrections of the capture that has most to go on serve for all. */
static void choose_skews(struct xt_traced_host *host)
{
	for (const struct xt_leg *leg = host->legs; leg < host->legs + host->leg_count; leg++) {
		const struct xt_survey *survey = &leg->capture->survey;
		int64_t least = 0;
		int64_t most = 0;

		for (size_t cpu = 0; cpu < survey->cpu_count; cpu++) {
			int64_t skew = survey->cpus[cpu].facts.skew_cycles;

			least = skew < least ? skew : least;
			most = skew > most ? skew : most;
		}
		if (least < most &&
		    (!host->skews || survey->facts.changes > host->skews->facts.changes)) {
			host->skews = survey;
			host->skew_cycles = most - least;
		}
	}
}

static uint64_t correct(const struct xt_traced_host *host, uint32_t cpu, uint64_t tsc)
{
	int64_t skew = xt_traced_host_find_skew(host, cpu);

	return skew > 0 ? tsc - xt_min(tsc, skew) : tsc + xt_min(-skew, UINT64_MAX - tsc);
}

static void measure_span(struct xt_traced_host *host)
{
	uint64_t first_tsc = UINT64_MAX;

	for (const struct xt_leg *leg = host->legs; leg < host->legs + host->leg_count; leg++) {
		const struct xt_survey *survey = &leg->capture->survey;

		if (survey->facts.has_time && !host->skews) {
			first_tsc = xt_min(first_tsc, survey->facts.tally.first_tsc);
			host->last_tsc = xt_max(host->last_tsc, survey->facts.tally.last_tsc);
		}
		for (size_t cpu = 0; host->skews && cpu < survey->cpu_count; cpu++) {
			const struct xt_cpu_facts *facts = &survey->cpus[cpu].facts;
			uint64_t earliest_tsc =
				xt_max(facts->earliest_tsc, survey->facts.tally.first_tsc);

			if (!facts->last_tsc)
				continue;
			first_tsc = xt_min(first_tsc, correct(host, cpu, earliest_tsc));
			host->last_tsc =
				xt_max(host->last_tsc, correct(host, cpu, facts->last_tsc));
		}
	}
	host->first_tsc = xt_min(first_tsc, host->last_tsc);
}

/* Stock captures list no CPUs. Ids below the highest exist, unless every second one is offline. */
static void list_all_cpus(struct xt_traced_host *host)
{
	uint32_t highest = 0;
	bool has_odd = false;
	bool is_listed = false;

	host->all_cpus = host->cpus;
	for (const struct xt_leg *leg = host->legs; leg < host->legs + host->leg_count; leg++) {
		struct xt_cpuset traced = xt_capture_list_traced_cpus(leg->capture);

		xt_cpuset_join(&host->all_cpus, &traced);
		is_listed |= xt_description_borrow(&leg->capture->survey.description, "host") ||
			     !borrow_facts(leg)->changes || xt_capture_lacks_cpus(leg->capture);
	}
	for (uint32_t cpu = xt_cpuset_next(&host->cpus, 0); cpu < XT_MAX_CPUS;
	     cpu = xt_cpuset_next(&host->cpus, cpu + 1)) {
		has_odd |= cpu % 2;
		highest = cpu;
	}
	if (!is_listed && has_odd)
		host->all_cpus = xt_cpuset_first(highest + 1);
}

/* A capture without the scheduler's records cannot vouch for the states that others began. */
static bool follows_states(const struct xt_leg *leg)
{
	return borrow_facts(leg)->changes || borrow_facts(leg)->switches;
}

/* A rotated part may be too short to have any, so those that continue it count too. */
static bool leads_to_states(const struct xt_leg *leg, const struct xt_leg *end)
{
	while (!follows_states(leg) && leg + 1 < end &&
	       xt_capture_continues(leg[1].capture, leg->capture))
		leg++;
	return follows_states(leg);
}

static void find_holes(struct xt_traced_host *host)
{
	struct xt_leg *const end = host->legs + host->leg_count;
	struct xt_leg *furthest = NULL;
	bool any_follows_states = false;
	uint64_t last_tsc = 0;

	for (const struct xt_leg *leg = host->legs; leg < end; leg++)
		any_follows_states |= follows_states(leg);
	for (struct xt_leg *leg = host->legs; leg < end; leg++) {
		const struct xt_survey_facts *facts = borrow_facts(leg);
		bool continues = leg > host->legs &&
				 xt_capture_continues(leg->capture, leg[-1].capture) && furthest;
		uint64_t to_tsc = facts->whole_to_tsc;

		if (!facts->has_time ||
		    (any_follows_states && !continues && !leads_to_states(leg, end)))
			continue;
		leg->whole_from_tsc =
			xt_capture_whole_from_tsc(leg->capture, &leg->lacks_beginning) +
			host->skew_cycles;
		leg->whole_to_tsc = to_tsc - xt_min(to_tsc, host->skew_cycles);
		leg->begins_afresh = !furthest || (!continues && facts->tally.first_tsc > last_tsc);
		last_tsc = xt_max(last_tsc, facts->tally.last_tsc);

		bool has_hole =
			furthest && !continues && leg->whole_from_tsc > furthest->whole_to_tsc;
		if (has_hole)
			furthest->hole_end_tsc = leg->whole_from_tsc;
		if (continues)
			leg->whole_to_tsc = xt_max(leg->whole_to_tsc, leg[-1].whole_to_tsc);
		if (!furthest)
			host->first_leg = leg;
		if (!furthest || has_hole || leg->whole_to_tsc >= furthest->whole_to_tsc)
			furthest = leg;
	}
	host->last_leg = furthest;
	if (furthest)
		furthest->hole_end_tsc = XT_STREAM_ENDED - 1;
}

static void find_overlap(struct xt_traced_host *host)
{
	uint64_t last_tsc = 0;

	for (const struct xt_leg *leg = host->legs; leg < host->legs + host->leg_count; leg++) {
		const struct xt_tally *tally = &borrow_facts(leg)->tally;

		if (last_tsc && tally->records && tally->first_tsc <= last_tsc &&
		    !xt_capture_continues(leg->capture, leg[-1].capture)) {
			if (!host->overlap_to_tsc)
				host->overlap_from_tsc = tally->first_tsc;
			host->overlap_to_tsc =
				xt_max(host->overlap_to_tsc, xt_min(last_tsc, tally->last_tsc));
		}
		last_tsc = xt_max(last_tsc, tally->last_tsc);
	}
}

void xt_legs_join(struct xt_traced_host *host)
{
	qsort(host->legs, host->leg_count, sizeof(*host->legs), compare_legs);
	host->siblings = 1;
	for (const struct xt_leg *leg = host->legs; leg < host->legs + host->leg_count; leg++) {
		struct xt_cpuset cpus = xt_survey_list_cpus(&leg->capture->survey);

		xt_cpuset_join(&host->cpus, &cpus);
		take_sightings(host, leg);
		host->siblings = xt_max(host->siblings, xt_capture_count_siblings(leg->capture));
	}
	choose_skews(host);
	measure_span(host);
	list_all_cpus(host);
	find_holes(host);
	find_overlap(host);
	join_parts(host);
}

static bool has_time_slices(const char *scheduler)
{
	return scheduler && (strcmp(scheduler, "credit") == 0 || strcmp(scheduler, "credit2") == 0);
}

/*
 * Whether a guest that holds a CPU for long is sure to leave a record. Under credit and credit2 it
 * does at the end of each slice. Under the others, only a vCPU that no record names can have one.
 * Returns 1, 0 or -ENOMEM.
 */
static int shows_every_holder(const struct xt_traced_host *host, const struct xt_leg *leg,
			      uint64_t cycles)
{
	const struct xt_survey *survey = &leg->capture->survey;
	const char *usual = xt_description_borrow_text(&survey->description, "host", "scheduler");
	uint32_t khz = xt_capture_find_khz(leg->capture);
	bool is_long = khz && xt_cycles_to_ns(cycles, khz) >= MAX_SLICE_NS;
	bool shows_all = true;

	if (!host->domains.count)
		return is_long && (usual ? has_time_slices(usual) : survey->facts.slice_ends > 0);

	uint16_t *named = calloc(XT_DOMAIN_IDLE + 1, sizeof(*named));
	if (!named)
		return -ENOMEM;
	for (size_t i = 0; i < survey->vcpu_count; i++)
		named[survey->vcpus[i].who.domain]++;
	for (size_t i = 0; i < host->domains.count; i++) {
		const struct xt_known_domain *domain = &host->domains.list[i];

		if (domain->id < XT_DOMAIN_IDLE &&
		    named[domain->id] < (xt_item_number(domain->item, "vcpus") ?: XT_MAX_VCPUS))
			shows_all &= is_long &&
				     has_time_slices(xt_item_borrow_text(domain->item, "scheduler")
							     ?: usual);
	}
	free(named);
	return shows_all;
}

/* @first up to @end are the parts of one capture. Returns 0 or -ENOMEM. */
static int find_idle_cpus(struct xt_traced_host *host, struct xt_leg *first,
			  const struct xt_leg *end)
{
	struct xt_cpuset silent = xt_capture_list_traced_cpus(first->capture);
	struct xt_cpuset heard = xt_survey_list_cpus(&first->capture->survey);
	uint64_t last_tsc = xt_max(end[-1].whole_to_tsc, first->whole_from_tsc);
	int shows_all = shows_every_holder(host, first, last_tsc - first->whole_from_tsc);

	if (shows_all <= 0 || !borrow_facts(first)->changes)
		return shows_all < 0 ? shows_all : 0;
	xt_cpuset_join(&silent, &heard);
	for (uint32_t cpu = xt_cpuset_next(&silent, 0); cpu < XT_MAX_CPUS;
	     cpu = xt_cpuset_next(&silent, cpu + 1)) {
		uint32_t core = cpu / host->siblings * host->siblings;
		bool is_idle = true;

		for (const struct xt_leg *leg = first; leg < end; leg++) {
			is_idle &= !leg->capture->survey.damage_count;
			for (uint32_t sibling = core; sibling < core + host->siblings; sibling++) {
				const struct xt_cpu_facts *facts = find_cpu(leg, sibling);

				is_idle &= !facts || (!facts->has_settled && !facts->handovers);
			}
		}
		for (struct xt_leg *leg = first; is_idle && leg < end; leg++)
			xt_cpuset_add(&leg->idle_cpus, cpu);
	}
	return 0;
}

int xt_legs_find_idle_cpus(struct xt_traced_host *host)
{
	const struct xt_leg *all_end = host->legs + host->leg_count;

	for (struct xt_leg *first = host->legs, *end = first; first < all_end; first = end) {
		while (++end < all_end && xt_capture_continues(end->capture, end[-1].capture))
			continue;
		if (find_idle_cpus(host, first, end))
			return -ENOMEM;
	}
	return 0;
}
