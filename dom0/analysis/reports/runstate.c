/* `runstate`: how long each vCPU ran, waited and slept, and each domain as a whole. */
#include "dom0/analysis/reports/phrases.h"
#include "dom0/analysis/reports/sweep.h"

#define NS_PER_MS 1000000

enum domain_state {
	FULL_RUN,
	PARTIAL_RUN,
	CONCURRENCY_HAZARD,
	FULL_CONTENTION,
	PARTIAL_CONTENTION,
	ALL_BLOCKED,
	MIX_UNKNOWN,
	DOMAIN_STATES,
};

struct vcpu {
	uint64_t ticks[XTP_STATES];
	uint64_t absent; /* this is also counted as unknown */
	uint64_t delivered_until;
	bool is_named;
	struct xt_sweep *sweep;
};

struct runstate {
	struct xtp_map *vcpus;
	struct xtp_map *sweeps;
	uint64_t *gap_ends; /* by host */
};

/* The chosen vCPUs of a domain. */
struct sum {
	struct xtp_who who;
	const struct xt_sweep *sweep;
	uint64_t vcpus;
	uint64_t ticks[XTP_STATES];
	uint64_t ns[XTP_STATES];
	uint64_t absent;
};

static const struct xtp_column vcpus_columns[] = {
	{ "domain", XTP_DOMAIN, XTP_KEY },
	{ "vcpu", XTP_ID, XTP_KEY },
	XT_STATE_COLUMNS(0),
	{ 0 },
};

/* The same, with a row for the whole of each domain that has several. */
static const struct xtp_column text_columns[] = {
	{ "domain", XTP_DOMAIN, 0 },
	{ "vcpu", XTP_TEXT, XTP_ALIGNS_RIGHT },
	XT_STATE_COLUMNS(0),
	{ 0 },
};

static const struct xtp_column domains_columns[] = {
	{ "domain", XTP_DOMAIN, XTP_KEY },
	{ "vcpu_count", XTP_COUNT, XTP_NOT_IN_TEXT },
	XT_STATE_COLUMNS(XTP_NOT_IN_TEXT),
	{ "cpus_used", XTP_REAL, XTP_NOT_IN_TEXT | XTP_COMPARED },
	{ "waited_share", XTP_SHARE, XTP_NOT_IN_TEXT | XTP_COMPARED },
	{ "offline_share", XTP_SHARE, XTP_NOT_IN_TEXT | XTP_COMPARED },
	{ "full_run", XTP_DURATION, 0 },
	{ "partial_run", XTP_DURATION, 0 },
	{ "concurrency_hazard", XTP_DURATION, 0 },
	{ "full_contention", XTP_DURATION, 0 },
	{ "partial_contention", XTP_DURATION, 0 },
	{ "all_blocked", XTP_DURATION, 0 },
	{ "any_unknown", XTP_DURATION, 0 },
	{ "absent", XTP_DURATION, XTP_NOT_IN_TEXT },
	{ 0 },
};

static void begin(struct xtp_run *run)
{
	struct runstate *state = run->state;

	state->vcpus = run->api->new_map(run, sizeof(struct vcpu), XT_REPORT_MAX_VCPUS);
	state->sweeps = run->api->new_map(run, sizeof(struct xt_sweep), XT_REPORT_MAX_VCPUS);
	state->gap_ends =
		run->api->allocate(run, run->trace->host_count * sizeof(*state->gap_ends));
	for (size_t host = 0; state->gap_ends && host < run->trace->host_count; host++)
		state->gap_ends[host] = run->trace->hosts[host]->whole_from;
}

static void on_gap(struct xtp_run *run, uint16_t host, uint16_t cpu, uint64_t time, bool begins)
{
	struct runstate *state = run->state;

	(void)cpu;
	if (!begins && state->gap_ends && time > state->gap_ends[host])
		state->gap_ends[host] = time;
}

static void on_stay(struct xtp_run *run, const struct xtp_stay *stay)
{
	struct runstate *state = run->state;
	struct vcpu *vcpu = stay->who.domain == XTP_IDLE
				    ? NULL
				    : run->api->find(state->vcpus, xtp_vcpu_key(stay->who), 0);

	if (!vcpu || !state->gap_ends)
		return;
	vcpu->ticks[stay->state] += stay->to - stay->from;
	vcpu->absent += stay->is_absent ? stay->to - stay->from : 0;
	vcpu->is_named |= stay->state != XTP_UNKNOWN || stay->after != XTP_UNKNOWN ||
			  (!stay->borders_absence && (stay->began || stay->to < run->trace->to));
	/* A vCPU with no records, such as one that is down, would make every mix unknown. */
	if (!vcpu->is_named)
		return;
	vcpu->sweep = vcpu->sweep ?: run->api->find(state->sweeps, xtp_domain_key(stay->who), 0);
	if (vcpu->sweep)
		xt_sweep_add(vcpu->sweep, run, stay, state->gap_ends[stay->who.host],
			     &vcpu->delivered_until);
}

static uint64_t convert_to_ns(uint64_t ticks, uint32_t khz)
{
	if (!khz || ticks / khz >= INT64_MAX / NS_PER_MS)
		return khz ? INT64_MAX : 0;
	return ticks / khz * NS_PER_MS + ticks % khz * NS_PER_MS / khz;
}

/* Converting running sums, and not each part, makes the parts add up to the nanosecond. */
static void fill_parts(const struct xtp_trace *trace, const uint64_t *ticks, size_t count,
		       struct xtp_cell *cells)
{
	uint64_t sum = 0;

	for (size_t i = 0; i < count; i++) {
		cells[i] = xtp_number(xt_smaller(ticks[i], INT64_MAX));
		cells[i].real = xt_ratio(ticks[i], xt_range_ticks(trace)).real;
		cells[i].ns =
			convert_to_ns(sum + ticks[i], trace->khz) - convert_to_ns(sum, trace->khz);
		sum += ticks[i];
	}
}

static enum domain_state classify(unsigned int mix)
{
	bool sleeps = mix & XT_MIX_BLOCKED;

	if (!mix || mix == XT_MIX_UNKNOWN)
		return MIX_UNKNOWN;
	if (mix & XT_MIX_RUNNING)
		return mix & XT_MIX_RUNNABLE ? CONCURRENCY_HAZARD : sleeps ? PARTIAL_RUN : FULL_RUN;
	if (mix & XT_MIX_RUNNABLE)
		return sleeps ? PARTIAL_CONTENTION : FULL_CONTENTION;
	return ALL_BLOCKED;
}

static void add_domain(struct xtp_run *run, struct xtp_table *table, struct xtp_table *text,
		       const struct sum *sum)
{
	double length = (double)xt_range_ticks(run->trace);
	double running = (double)sum->ticks[XTP_RUNNING];
	double wanted = running + (double)sum->ticks[XTP_RUNNABLE];
	struct xtp_cell row[2 + XTP_STATES + 3 + DOMAIN_STATES + 1] = { xtp_domain(sum->who),
									xtp_number(sum->vcpus) };
	struct xtp_cell *cell = row + 2;
	uint64_t states[DOMAIN_STATES] = { [MIX_UNKNOWN] = xt_range_ticks(run->trace) };
	uint64_t mixes[XT_MIXES] = { 0 };

	for (size_t i = 0; i < XTP_STATES; i++, cell++) {
		*cell = xtp_number(xt_smaller(sum->ticks[i], INT64_MAX));
		cell->ns = sum->ns[i];
		cell->real = xtp_share((double)sum->ticks[i], length * (double)sum->vcpus).real;
	}
	*cell++ = xtp_share(running, (double)xtp_host_ticks(run->trace, sum->who.host));
	*cell++ = xtp_share((double)sum->ticks[XTP_RUNNABLE], wanted);
	*cell++ = xtp_share((double)sum->ticks[XTP_OFFLINE],
			    wanted + (double)sum->ticks[XTP_OFFLINE]);

	if (sum->sweep)
		xt_sweep_sum(sum->sweep, mixes);
	for (unsigned int mix = 0; mix < XT_MIXES; mix++) {
		states[MIX_UNKNOWN] -= mixes[mix];
		states[classify(mix)] += mixes[mix];
	}
	fill_parts(run->trace, states, DOMAIN_STATES, cell);
	cell[DOMAIN_STATES] = xtp_number(sum->absent);
	run->api->add_row(table, row);
	row[1] = xtp_text("all");
	if (sum->vcpus > 1)
		run->api->add_row(text, row);
	if (sum->absent)
		XT_SAY(run, "%s did not exist for %s of this, which counts as unknown.",
		       run->api->spell(run, XTP_DOMAIN, xtp_domain(sum->who)),
		       xt_format_ticks(run, sum->absent));
}

static void report(struct xtp_run *run)
{
	const struct xtp_api *api = run->api;
	struct runstate *state = run->state;
	const struct vcpu *vcpu;
	struct sum sum = { 0 };
	uint64_t keys[2];

	XT_SAY(run, "Runstates over %s", xt_format_ticks(run, xt_range_ticks(run->trace)));

	struct xtp_table *vcpus = xt_add_table(run, "vcpus", NULL, XTP_ROWS, vcpus_columns);
	struct xtp_table *text = xt_add_table(run, NULL, "", XTP_ROWS, text_columns);
	struct xtp_table *domains =
		xt_add_table(run, "domains", "Each domain, by what its vCPUs did at the same time",
			     XTP_ROWS, domains_columns);
	for (size_t i = 0; (vcpu = api->entry(state->vcpus, i, keys)); i++) {
		struct xtp_who who = xtp_who_of_key(keys[0]);
		struct xtp_cell row[2 + XTP_STATES] = { xtp_domain(who), xtp_number(who.vcpu) };

		if (!api->is_chosen(run, who))
			continue;
		if (sum.vcpus && xtp_domain_key(who) != xtp_domain_key(sum.who)) {
			add_domain(run, domains, text, &sum);
			sum = (struct sum){ 0 };
		}
		fill_parts(run->trace, vcpu->ticks, XTP_STATES, row + 2);
		api->add_row(vcpus, row);
		row[1] = xtp_text(api->spell(run, XTP_ID, row[1]));
		api->add_row(text, row);
		sum.who = who;
		sum.sweep = vcpu->sweep ?: sum.sweep;
		sum.vcpus++;
		sum.absent = vcpu->absent;
		for (size_t k = 0; k < XTP_STATES; k++) {
			sum.ticks[k] += vcpu->ticks[k];
			sum.ns[k] += row[2 + k].ns;
		}
	}
	if (sum.vcpus)
		add_domain(run, domains, text, &sum);
	XT_SAY(run,
	       "A vCPU is runnable while it waits for a CPU, and blocked while it sleeps. It is offline");
	XT_SAY(run, "while it is paused, capped or down, or waits for its device model.");
	XT_SAY(run, "In a hazard, one runs while another waits.");
}

const struct xtp_plugin xt_report_runstate = {
	XT_REPORT("runstate", struct runstate),
	.summary = "how long each vCPU and domain ran, waited and slept",
	.begin = begin,
	.stay = on_stay,
	.gap = on_gap,
	.report = report,
};
