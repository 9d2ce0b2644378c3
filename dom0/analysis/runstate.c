#include "dom0/analysis/runstate.h"

#include <stdlib.h>

#include "dom0/store/replay.h"
#include "formats/base/units.h"

struct collection {
	struct xt_runstate_report *report;
	bool lacked_memory;
	bool knows_any_state;
};

static void add_interval(void *context, const struct xt_interval *interval)
{
	struct collection *collection = context;
	struct xt_runstate_report *report = collection->report;

	while (report->vcpu_count <= interval->index) {
		if (!xt_array_grow(&report->vcpus, report->vcpu_count, sizeof(*report->vcpus))) {
			collection->lacked_memory = true;
			return;
		}
		report->vcpu_count++;
	}
	report->vcpus[interval->index].who = interval->who;
	report->vcpus[interval->index].cycles[interval->state] +=
		interval->to_tsc - interval->from_tsc;
	collection->knows_any_state |= interval->state != XT_RUNSTATE_UNKNOWN;
}

/* A vCPU that never changes state has no record, and would be missing from the report. */
static void expect_described_vcpus(const struct xt_description *description,
				   struct xt_tracker *tracker)
{
	for (uint32_t domain = 0; domain < XT_DOMAIN_IDLE; domain++) {
		const struct xt_item *item = xt_description_borrow_domain(description, domain);
		uint64_t count = 0;

		if (item)
			xt_item_get_number(item, "vcpus", &count);
		for (uint64_t vcpu = 0; vcpu < xt_min(count, XT_MAX_VCPUS); vcpu++)
			xt_tracker_expect(tracker, (struct xt_vcpu_id){ domain, vcpu });
	}
}

static int compare_rows(const void *first, const void *second)
{
	struct xt_vcpu_id a = ((const struct xt_runstate_row *)first)->who;
	struct xt_vcpu_id b = ((const struct xt_runstate_row *)second)->who;

	return a.domain != b.domain ? a.domain - b.domain : a.vcpu - b.vcpu;
}

/* Converting running sums, and not each part, makes the parts add up to the nanosecond. */
static void convert_to_ns(struct xt_runstate_row *row, uint64_t cpu_khz)
{
	uint64_t cycles = 0;
	uint64_t ns = 0;

	for (size_t state = 0; cpu_khz && state < XT_RUNSTATE_COUNT; state++) {
		cycles += row->cycles[state];
		row->ns[state] = xt_cycles_to_ns(cycles, cpu_khz) - ns;
		ns += row->ns[state];
	}
}

static int add_to_domain(struct xt_runstate_report *report, const struct xt_runstate_row *vcpu)
{
	size_t count = report->domain_count;

	if (!count || report->domains[count - 1].who.domain != vcpu->who.domain) {
		if (!xt_array_grow(&report->domains, count, sizeof(*report->domains)))
			return -ENOMEM;
		report->domain_count++;
	}

	struct xt_runstate_row *domain = &report->domains[report->domain_count - 1];
	domain->who = (struct xt_vcpu_id){ vcpu->who.domain, domain->who.vcpu + 1 };
	for (size_t state = 0; state < XT_RUNSTATE_COUNT; state++) {
		domain->cycles[state] += vcpu->cycles[state];
		domain->ns[state] += vcpu->ns[state];
	}
	return 0;
}

static int sum_up(struct xt_runstate_report *report, uint64_t cpu_khz)
{
	if (report->vcpu_count)
		qsort(report->vcpus, report->vcpu_count, sizeof(*report->vcpus), compare_rows);
	while (report->vcpu_count &&
	       report->vcpus[report->vcpu_count - 1].who.domain == XT_DOMAIN_IDLE)
		report->vcpu_count--;
	for (size_t i = 0; i < report->vcpu_count; i++) {
		convert_to_ns(&report->vcpus[i], cpu_khz);
		if (add_to_domain(report, &report->vcpus[i]))
			return -ENOMEM;
	}
	return 0;
}

static void explain(const struct xt_capture *capture, const struct collection *collection,
		    const struct xt_doubts *doubts)
{
	const struct xt_notes *notes = &capture->options.notes;
	const struct xt_tally *tally = &capture->survey.tally;
	const char *name = capture->source.name;

	if (!collection->knows_any_state)
		xt_note(notes, "no-runstates",
			"%s has no runstate records; record with -e sched.min, or with all events",
			name);
	if (tally->lost || tally->gaps)
		xt_note(notes, "losses",
			"%s lost %s records%s; the time that this hides is counted as unknown",
			name, xt_format_count(tally->lost).text,
			tally->gaps ? ", and has gaps of unknown size" : "");
	if (capture->coverage.lacks_cpus)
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
			XT_TRACKER_MAX_VCPUS);
}

int xt_runstate_analyse(const struct xt_capture *capture, struct xt_runstate_report *report,
			struct xt_error *err)
{
	struct collection collection = { .report = report };
	struct xt_doubts doubts = { 0 };

	*report = (struct xt_runstate_report){ 0 };
	struct xt_tracker *tracker =
		xt_tracker_create(&capture->coverage, add_interval, &collection);
	if (!tracker)
		return XT_FAIL_MEMORY(err);

	expect_described_vcpus(&capture->survey.description, tracker);
	int result = xt_capture_replay(capture, xt_tracker_follow, tracker, err);
	if (result == 0 && (xt_tracker_finish(tracker, &doubts) || collection.lacked_memory ||
			    sum_up(report, capture->cpu_khz)))
		result = XT_FAIL_MEMORY(err);
	if (result == 0)
		explain(capture, &collection, &doubts);
	xt_tracker_destroy(tracker);
	return result;
}

void xt_runstate_release(struct xt_runstate_report *report)
{
	free(report->vcpus);
	free(report->domains);
	*report = (struct xt_runstate_report){ 0 };
}
