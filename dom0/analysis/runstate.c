#include "dom0/analysis/runstate.h"

#include <stdlib.h>

#include "formats/base/units.h"

/* One host's vCPUs, in the order in which its tracker met them. */
struct ledger {
	struct xt_tracker *tracker;
	struct xt_runstate_row *rows;
	size_t count;
	struct xt_roster *matched; /* those that ran at a matching event, if the filters ask that */
	bool lacked_memory;
	bool knows_any_state;
	struct xt_doubts doubts;
};

struct analysis {
	struct xt_sieve *sieve;
	struct ledger *ledgers; /* by host */
};

static void add_interval(void *context, const struct xt_interval *interval)
{
	struct ledger *ledger = context;

	while (ledger->count <= interval->index) {
		if (!xt_array_grow(&ledger->rows, ledger->count, sizeof(*ledger->rows))) {
			ledger->lacked_memory = true;
			return;
		}
		ledger->count++;
	}
	ledger->rows[interval->index].who = interval->who;
	ledger->rows[interval->index].cycles[interval->state] +=
		interval->to_time - interval->from_time;
	ledger->knows_any_state |= interval->state != XT_RUNSTATE_UNKNOWN;
}

static void follow(void *context, const struct xt_event *event)
{
	const struct analysis *analysis = context;
	struct ledger *ledger = &analysis->ledgers[event->host];

	xt_tracker_follow(ledger->tracker, event);
	if (ledger->matched && xt_sieve_has_event(analysis->sieve, event))
		xt_roster_enter(ledger->matched, event->running);
}

/* A vCPU that never changes state has no record, and would be missing from the report. */
static void expect_described_vcpus(const struct xt_domains *domains, struct xt_tracker *tracker)
{
	for (size_t i = 0; i < domains->count; i++) {
		const struct xt_known_domain *domain = &domains->list[i];
		uint64_t count = 0;

		xt_item_get_number(domain->item, "vcpus", &count);
		for (uint64_t vcpu = 0;
		     domain->id < XT_DOMAIN_IDLE && vcpu < xt_min(count, XT_MAX_VCPUS); vcpu++)
			xt_tracker_expect(tracker, (struct xt_vcpu_id){ domain->id, vcpu });
	}
}

static int open_ledger(struct ledger *ledger, const struct xt_traced_host *host,
		       bool matches_events)
{
	ledger->tracker = xt_tracker_create(&host->coverage, add_interval, ledger);
	ledger->matched = matches_events ? calloc(1, sizeof(*ledger->matched)) : NULL;
	if (!ledger->tracker || (matches_events && !ledger->matched))
		return -ENOMEM;
	expect_described_vcpus(&host->domains, ledger->tracker);
	return 0;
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

static int add_row(struct xt_runstate_report *report, const struct xt_runstate_row *vcpu)
{
	struct xt_runstate_row *copy =
		xt_array_grow(&report->vcpus, report->vcpu_count, sizeof(*copy));
	struct xt_runstate_row *domain =
		report->domain_count ? &report->domains[report->domain_count - 1] : NULL;

	if (!copy)
		return -ENOMEM;
	*copy = *vcpu;
	report->vcpu_count++;
	if (!domain || domain->host != vcpu->host || domain->who.domain != vcpu->who.domain) {
		domain = xt_array_grow(&report->domains, report->domain_count, sizeof(*domain));
		if (!domain)
			return -ENOMEM;
		*domain = (struct xt_runstate_row){ vcpu->host,
						    { vcpu->who.domain, 0 },
						    .domain = vcpu->domain };
		report->domain_count++;
	}
	domain->who.vcpu++;
	for (size_t state = 0; state < XT_RUNSTATE_COUNT; state++) {
		domain->cycles[state] += vcpu->cycles[state];
		domain->ns[state] += vcpu->ns[state];
	}
	return 0;
}

static int close_ledger(const struct analysis *analysis, uint16_t number,
			struct xt_runstate_report *report)
{
	const struct xt_trace *trace = analysis->sieve->trace;
	const struct xt_traced_host *host = &trace->hosts[number];
	struct ledger *ledger = &analysis->ledgers[number];

	if (xt_tracker_finish(ledger->tracker, &ledger->doubts) || ledger->lacked_memory)
		return -ENOMEM;
	if (ledger->count)
		qsort(ledger->rows, ledger->count, sizeof(*ledger->rows), compare_rows);

	uint32_t matched_count = ledger->matched ? ledger->matched->count : 0;
	for (size_t i = 0; i < ledger->count && ledger->rows[i].who.domain != XT_DOMAIN_IDLE; i++) {
		struct xt_runstate_row *row = &ledger->rows[i];

		if (ledger->matched
			    ? xt_roster_enter(ledger->matched, row->who) - 1 >= matched_count
			    : !xt_sieve_has_vcpu(analysis->sieve, number, row->who, UINT64_MAX))
			continue;
		row->host = number;
		row->domain = xt_domains_find(&host->domains, row->who.domain, UINT64_MAX);
		convert_to_ns(row, trace->cpu_khz);
		if (add_row(report, row))
			return -ENOMEM;
	}
	return 0;
}

static void explain(const struct xt_trace *trace, const struct xt_traced_host *host,
		    const struct ledger *ledger)
{
	const struct xt_notes *notes = &trace->options.capture.notes;
	const struct xt_doubts *doubts = &ledger->doubts;
	const char *name = xt_traced_host_borrow_file(host);

	if (!ledger->knows_any_state && (!ledger->count || !xt_trace_has_range(trace)))
		xt_note(notes, "no-runstates",
			"%s has no runstate records; record with -e sched.min, or with all events",
			name);
	if (host == trace->hosts)
		xt_trace_explain_losses(trace, "the time that this hides is counted as unknown");
	if (host->coverage.lacks_cpus)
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

static int analyse(struct analysis *analysis, struct xt_runstate_report *report,
		   struct xt_error *err)
{
	const struct xt_trace *trace = analysis->sieve->trace;

	for (size_t i = 0; i < trace->host_count; i++) {
		if (open_ledger(&analysis->ledgers[i], &trace->hosts[i],
				xt_sieve_needs_events(analysis->sieve)))
			return XT_FAIL_MEMORY(err);
	}

	int result = xt_trace_replay(trace, &(struct xt_listener){ follow, analysis, NULL }, err);
	for (size_t i = 0; result == 0 && i < trace->host_count; i++) {
		if (close_ledger(analysis, i, report) || analysis->sieve->lacked_memory)
			return XT_FAIL_MEMORY(err);
		explain(trace, &trace->hosts[i], &analysis->ledgers[i]);
	}
	if (result == 0)
		xt_sieve_explain(analysis->sieve, &(struct xt_shortfalls){ 0 });
	return result;
}

int xt_runstate_analyse(struct xt_sieve *sieve, struct xt_runstate_report *report,
			struct xt_error *err)
{
	size_t host_count = sieve->trace->host_count;
	struct analysis analysis = { sieve, calloc(host_count, sizeof(struct ledger)) };

	*report = (struct xt_runstate_report){ 0 };
	if (!analysis.ledgers)
		return XT_FAIL_MEMORY(err);

	int result = analyse(&analysis, report, err);
	for (size_t i = 0; i < host_count; i++) {
		xt_tracker_destroy(analysis.ledgers[i].tracker);
		free(analysis.ledgers[i].matched);
		free(analysis.ledgers[i].rows);
	}
	free(analysis.ledgers);
	return result;
}

void xt_runstate_release(struct xt_runstate_report *report)
{
	free(report->vcpus);
	free(report->domains);
	*report = (struct xt_runstate_report){ 0 };
}
