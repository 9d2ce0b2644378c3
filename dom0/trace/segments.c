/* How a host's captures lie in time: where they join, overlap or leave holes, and on which CPUs. */
#include <stdlib.h>

#include "dom0/trace/opening.h"
#include "formats/base/units.h"

/* Longer than the time slice of credit and credit2, as they are usually set. */
#define MAX_SLICE_NS (100 * XT_NS_PER_MS)

static const struct xt_scan_facts *borrow_facts(const struct xt_segment *segment)
{
	return &segment->capture->scan.facts;
}

static int compare_segments(const void *first, const void *second)
{
	const struct xt_segment *a = first;
	const struct xt_segment *b = second;
	uint64_t a_tsc = borrow_facts(a)->tally.first_tsc;
	uint64_t b_tsc = borrow_facts(b)->tally.first_tsc;

	return XT_COMPARE(a_tsc, b_tsc) ?: strverscmp(a->capture->path, b->capture->path);
}

static struct xt_cpu_facts *find_cpu(const struct xt_segment *segment, uint32_t cpu)
{
	const struct xt_scan *scan = &segment->capture->scan;

	return cpu < scan->cpu_count ? &scan->cpus[cpu].facts : NULL;
}

/* A state dump stands in for a context switch that a CPU lacks, even on one that has no records. */
static void take_run_hints(struct xt_traced_host *host, const struct xt_segment *segment)
{
	const struct xt_scan *scan = &segment->capture->scan;
	bool shows_silence = xt_capture_shows_silence(segment->capture);
	bool is_known = false;
	uint64_t whole_from_tsc = xt_capture_whole_from_tsc(segment->capture, &is_known);

	for (uint32_t cpu = 0; scan->facts.changes && cpu < scan->cpu_count; cpu++) {
		struct xt_cpu_facts *facts = &scan->cpus[cpu].facts;

		if (facts->run_hint.tsc < xt_max(whole_from_tsc, 1) ||
		    xt_is_somebody(facts->first_running) || !(facts->end || shows_silence))
			continue;
		facts->first_running = facts->run_hint.who;
		facts->context_switches++;
		xt_cpuset_add(&host->cpus, cpu);
	}
}

/* Among rotated parts, who runs on a CPU as one begins may be said only in another. */
static void share_running(const struct xt_segment *first, const struct xt_segment *end,
			  uint32_t cpu)
{
	struct xt_vcpu_id running = XT_NOBODY;
	bool has_settled = false;
	uint64_t context_switches = 0;

	for (const struct xt_segment *segment = first; segment < end; segment++) {
		const struct xt_cpu_facts *facts = find_cpu(segment, cpu);

		if (!facts)
			continue;
		if (!has_settled && xt_is_somebody(facts->first_running))
			running = facts->first_running;
		has_settled |= facts->has_settled;
		context_switches += facts->context_switches;
	}
	for (const struct xt_segment *segment = first; segment < end; segment++) {
		struct xt_cpu_facts *facts = find_cpu(segment, cpu);

		if (facts) {
			facts->context_switches = context_switches;
			facts->first_running = running;
			running = facts->has_settled ? facts->last_running : running;
		}
		if (segment->capture->scan.damage_count)
			running = XT_NOBODY;
	}
}

static void join_parts(struct xt_traced_host *host)
{
	const struct xt_segment *all_end = host->segments + host->segment_count;

	for (const struct xt_segment *first = host->segments, *end = first; first < all_end;
	     first = end) {
		while (++end < all_end && xt_capture_continues(end->capture, end[-1].capture))
			continue;
		for (uint32_t cpu = xt_cpuset_next(&host->cpus, 0);
		     end - first > 1 && cpu < XT_MAX_CPUS;
		     cpu = xt_cpuset_next(&host->cpus, cpu + 1))
			share_running(first, end, cpu);
	}
}

/* Use the skews of the capture with the most runstate changes for all of the host's captures. */
static void choose_skews(struct xt_traced_host *host)
{
	XT_EACH (segment, host->segments, host->segment_count) {
		const struct xt_scan *scan = &segment->capture->scan;
		int64_t least = 0;
		int64_t most = 0;

		for (size_t cpu = 0; cpu < scan->cpu_count; cpu++) {
			int64_t skew = scan->cpus[cpu].facts.skew_cycles;

			least = skew < least ? skew : least;
			most = skew > most ? skew : most;
		}
		if (least < most &&
		    (!host->skews || scan->facts.changes > host->skews->facts.changes)) {
			host->skews = scan;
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

	XT_EACH (segment, host->segments, host->segment_count) {
		const struct xt_scan *scan = &segment->capture->scan;

		if (scan->facts.has_time && !host->skews) {
			first_tsc = xt_min(first_tsc, scan->facts.tally.first_tsc);
			host->last_tsc = xt_max(host->last_tsc, scan->facts.tally.last_tsc);
		}
		for (size_t cpu = 0; host->skews && cpu < scan->cpu_count; cpu++) {
			const struct xt_cpu_facts *facts = &scan->cpus[cpu].facts;
			uint64_t earliest_tsc =
				xt_max(facts->earliest_tsc, scan->facts.tally.first_tsc);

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
	XT_EACH (segment, host->segments, host->segment_count) {
		struct xt_cpuset traced = xt_capture_list_traced_cpus(segment->capture);

		xt_cpuset_join(&host->all_cpus, &traced);
		is_listed |= xt_description_borrow(&segment->capture->scan.description, "host") ||
			     !borrow_facts(segment)->changes ||
			     xt_capture_lacks_cpus(segment->capture);
	}
	XT_EACH_CPU (cpu, &host->cpus) {
		has_odd |= cpu % 2;
		highest = cpu;
	}
	if (!is_listed && has_odd)
		host->all_cpus = xt_cpuset_first(highest + 1);
}

/* A capture without the scheduler's records cannot vouch for the states that others began. */
static bool follows_states(const struct xt_segment *segment)
{
	return borrow_facts(segment)->changes || borrow_facts(segment)->switches;
}

/* A rotated part may be too short to have any, so those that continue it count too. */
static bool leads_to_states(const struct xt_segment *segment, const struct xt_segment *end)
{
	while (!follows_states(segment) && segment + 1 < end &&
	       xt_capture_continues(segment[1].capture, segment->capture))
		segment++;
	return follows_states(segment);
}

static void find_holes(struct xt_traced_host *host)
{
	struct xt_segment *const end = host->segments + host->segment_count;
	struct xt_segment *furthest = NULL;
	bool any_follows_states = false;
	uint64_t last_tsc = 0;

	for (const struct xt_segment *segment = host->segments; segment < end; segment++)
		any_follows_states |= follows_states(segment);
	for (struct xt_segment *segment = host->segments; segment < end; segment++) {
		const struct xt_scan_facts *facts = borrow_facts(segment);
		bool continues = segment > host->segments &&
				 xt_capture_continues(segment->capture, segment[-1].capture) &&
				 furthest;
		uint64_t to_tsc = facts->whole_to_tsc;

		if (!facts->has_time ||
		    (any_follows_states && !continues && !leads_to_states(segment, end)))
			continue;
		segment->whole_from_tsc =
			xt_capture_whole_from_tsc(segment->capture, &segment->lacks_beginning) +
			host->skew_cycles;
		segment->whole_to_tsc = to_tsc - xt_min(to_tsc, host->skew_cycles);
		segment->begins_afresh =
			!furthest || (!continues && facts->tally.first_tsc > last_tsc);
		last_tsc = xt_max(last_tsc, facts->tally.last_tsc);

		bool has_hole =
			furthest && !continues && segment->whole_from_tsc > furthest->whole_to_tsc;
		if (has_hole)
			furthest->hole_end_tsc = segment->whole_from_tsc;
		if (continues)
			segment->whole_to_tsc =
				xt_max(segment->whole_to_tsc, segment[-1].whole_to_tsc);
		if (!furthest)
			host->first_segment = segment;
		if (!furthest || has_hole || segment->whole_to_tsc >= furthest->whole_to_tsc)
			furthest = segment;
	}
	host->last_segment = furthest;
	if (furthest)
		furthest->hole_end_tsc = XT_STREAM_ENDED - 1;
}

static void find_overlap(struct xt_traced_host *host)
{
	uint64_t last_tsc = 0;

	XT_EACH (segment, host->segments, host->segment_count) {
		const struct xt_counts *tally = &borrow_facts(segment)->tally;

		if (last_tsc && tally->records && tally->first_tsc <= last_tsc &&
		    !xt_capture_continues(segment->capture, segment[-1].capture)) {
			if (!host->overlap_to_tsc)
				host->overlap_from_tsc = tally->first_tsc;
			host->overlap_to_tsc =
				xt_max(host->overlap_to_tsc, xt_min(last_tsc, tally->last_tsc));
		}
		last_tsc = xt_max(last_tsc, tally->last_tsc);
	}
}

void xt_segments_join(struct xt_traced_host *host)
{
	XT_SORT(host->segments, host->segment_count, compare_segments);
	host->siblings = 1;
	XT_EACH (segment, host->segments, host->segment_count) {
		struct xt_cpuset cpus = xt_capture_list_cpus(segment->capture);

		xt_cpuset_join(&host->cpus, &cpus);
		take_run_hints(host, segment);
		host->siblings =
			xt_max(host->siblings, xt_capture_count_siblings(segment->capture));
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
static int shows_every_running_vcpu(const struct xt_traced_host *host,
				    const struct xt_segment *segment, uint64_t cycles)
{
	const struct xt_scan *scan = &segment->capture->scan;
	const char *usual = xt_description_borrow_text(&scan->description, "host", "scheduler");
	uint32_t khz = xt_capture_find_khz(segment->capture);
	bool is_long = khz && xt_cycles_to_ns(cycles, khz) >= MAX_SLICE_NS;
	bool shows_all = true;

	if (!host->domains.count)
		return is_long && (usual ? has_time_slices(usual) : scan->facts.slice_ends > 0);

	uint16_t *named = calloc(XT_DOMAIN_IDLE + 1, sizeof(*named));
	if (!named)
		return -ENOMEM;
	for (size_t i = 0; i < scan->vcpu_count; i++)
		named[scan->vcpus[i].who.domain]++;
	XT_EACH (domain, host->domains.list, host->domains.count) {
		if (domain->id < XT_DOMAIN_IDLE &&
		    named[domain->id] < (xt_kv_number(domain->item, "vcpus") ?: XT_MAX_VCPUS))
			shows_all &= is_long &&
				     has_time_slices(xt_kv_borrow_text(domain->item, "scheduler")
							     ?: usual);
	}
	free(named);
	return shows_all;
}

/* @first up to @end are the parts of one capture. Returns 0 or -ENOMEM. */
static int find_idle_cpus(struct xt_traced_host *host, struct xt_segment *first,
			  const struct xt_segment *end)
{
	struct xt_cpuset silent = xt_capture_list_traced_cpus(first->capture);
	struct xt_cpuset with_records = xt_scan_list_cpus(&first->capture->scan);
	uint64_t last_tsc = xt_max(end[-1].whole_to_tsc, first->whole_from_tsc);
	int shows_all = shows_every_running_vcpu(host, first, last_tsc - first->whole_from_tsc);

	if (shows_all <= 0 || !borrow_facts(first)->changes)
		return shows_all < 0 ? shows_all : 0;
	xt_cpuset_join(&silent, &with_records);
	XT_EACH_CPU (cpu, &silent) {
		uint32_t core = cpu / host->siblings * host->siblings;
		bool is_idle = true;

		for (const struct xt_segment *segment = first; segment < end; segment++) {
			is_idle &= !segment->capture->scan.damage_count;
			for (uint32_t sibling = core; sibling < core + host->siblings; sibling++) {
				const struct xt_cpu_facts *facts = find_cpu(segment, sibling);

				is_idle &=
					!facts || (!facts->has_settled && !facts->context_switches);
			}
		}
		for (struct xt_segment *segment = first; is_idle && segment < end; segment++)
			xt_cpuset_add(&segment->idle_cpus, cpu);
	}
	return 0;
}

int xt_segments_find_idle_cpus(struct xt_traced_host *host)
{
	const struct xt_segment *all_end = host->segments + host->segment_count;

	for (struct xt_segment *first = host->segments, *end = first; first < all_end;
	     first = end) {
		while (++end < all_end && xt_capture_continues(end->capture, end[-1].capture))
			continue;
		if (find_idle_cpus(host, first, end))
			return -ENOMEM;
	}
	return 0;
}
