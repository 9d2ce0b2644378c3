/* `hypercall-latency`: from each hypercall's entry to its return. It needs xen-patches. */
#include "dom0/analysis/reports/pairing.h"

enum {
	MAX_ROWS = 4 * 1024,
	/* It returns whatever the guest had in the register. */
	OP_IRET = 23,
	/* Some calls return addresses or counts, which may look negative. */
	MAX_ERRNO = 4095,
};

enum {
	WANT_ENTRY,
	WANT_RETURN,
};

enum {
	FIELD_DOMAIN,
	FIELD_VCPU,
	FIELD_OP,
	FIELD_IS_PREEMPTED,
	FIELD_RESULT,
};

static const struct xtp_want wants[] = {
	[WANT_ENTRY] = { "dom0op.hypercall_entry", { "domain", "vcpu", "op" } },
	[WANT_RETURN] = { "dom0op.hypercall_return",
			  { "domain", "vcpu", "op", "is_preempted", "result" } },
	{ 0 },
};

/* A vCPU's entry that has not returned. */
struct call {
	bool is_open;
	bool is_chosen;
	uint16_t cpu;
	uint32_t op;
	uint64_t time;
	uint64_t cpu_mark;
	uint64_t host_mark;
};

struct row {
	const char *name;
	struct xt_durations durations;
	uint64_t errors;
	uint64_t preemptions;
};

struct latency {
	struct xt_pairing pairing;
	bool has_events;
	struct xt_cached_map calls; /* by vCPU */
	struct xt_cached_map rows;  /* by domain and op */
};

static void begin(struct xtp_run *run)
{
	struct latency *state = run->state;

	xt_pairing_begin(run, &state->pairing);
	xt_cached_map_begin(run, &state->calls, sizeof(struct call), XT_REPORT_MAX_VCPUS);
	xt_cached_map_begin(run, &state->rows, sizeof(struct row), MAX_ROWS);
}

/* A call that stayed on its CPU is hidden only by that CPU's gaps. */
static bool spans_gap(struct xtp_run *run, const struct call *call, uint16_t host, uint16_t cpu)
{
	struct latency *state = run->state;

	if (cpu == call->cpu)
		return xt_pairing_spans_gap(run, &state->pairing, host, cpu, call->cpu_mark);
	return xt_pairing_spans_gap(run, &state->pairing, host, XTP_NO_CPU, call->host_mark);
}

static void abandon(struct xtp_run *run, struct call *call, uint16_t host, uint16_t cpu)
{
	struct latency *state = run->state;

	if (call->is_open && call->is_chosen)
		++*(spans_gap(run, call, host, cpu) ? &state->pairing.across_gaps
						    : &state->pairing.unpaired);
	call->is_open = false;
}

static void count_call(struct xtp_run *run, const struct xtp_event *event, struct xtp_who who,
		       const struct call *call)
{
	struct latency *state = run->state;
	struct row *row = xt_cached_map_find(run, &state->rows, xt_owned_key(who, call->op), 0);
	int64_t result = (int64_t)event->values[FIELD_RESULT];

	if (!row)
		return;
	if (!row->durations.count)
		row->name = xt_name_value(run, event, FIELD_OP);
	xt_pairing_count(run, &state->pairing, &row->durations, event->time - call->time);
	if (event->values[FIELD_IS_PREEMPTED])
		row->preemptions++;
	else
		row->errors += call->op != OP_IRET && result < 0 && result >= -MAX_ERRNO;
}

static void on_event(struct xtp_run *run, const struct xtp_event *event)
{
	struct latency *state = run->state;
	const struct xtp_who who = { event->running.host, event->values[FIELD_DOMAIN],
				     event->values[FIELD_VCPU] };
	struct call *call = xt_has_field(event, FIELD_OP)
				    ? xt_cached_map_find(run, &state->calls, xtp_vcpu_key(who), 0)
				    : NULL;

	state->has_events = true;
	if (!call)
		return;
	if (event->want == WANT_ENTRY) {
		abandon(run, call, who.host, event->cpu);
		*call = (struct call){
			.is_open = true,
			.is_chosen = event->is_chosen,
			.cpu = event->cpu,
			.op = event->values[FIELD_OP],
			.time = event->time,
			.cpu_mark = xt_pairing_mark(run, &state->pairing, who.host, event->cpu),
			.host_mark = xt_pairing_mark(run, &state->pairing, who.host, XTP_NO_CPU),
		};
	} else if (!call->is_open) {
		state->pairing.unpaired += event->is_chosen;
	} else if (call->op != event->values[FIELD_OP] ||
		   spans_gap(run, call, who.host, event->cpu)) {
		abandon(run, call, who.host, event->cpu);
	} else {
		if (call->is_chosen)
			count_call(run, event, who, call);
		call->is_open = false;
	}
}

static const struct xtp_column columns[] = {
	{ "domain", XTP_DOMAIN, XTP_KEY },
	{ "op", XTP_TEXT, XTP_KEY },
	{ "number", XTP_ID, XTP_NOT_IN_TEXT },
	{ "count", XTP_COUNT },
	{ "per_second", XTP_REAL, XTP_COMPARED | XTP_NOT_IN_TEXT },
	XT_LATENCY_COLUMNS,
	{ "errors", XTP_COUNT },
	{ "preemptions", XTP_COUNT },
	{ 0 },
};

static void report(struct xtp_run *run)
{
	struct latency *state = run->state;
	struct xtp_table *table =
		xt_add_table(run, "calls", "Hypercalls, from entry to return", XTP_ROWS, columns);
	const struct row *row;
	struct call *call;
	uint64_t keys[2];

	for (size_t i = 0; (row = run->api->entry(state->rows.map, i, keys)); i++) {
		const struct xtp_cell cells[] = {
			xt_owner_cell(keys[0]),
			xtp_text(row->name),
			xtp_number((uint32_t)keys[0]),
			xtp_number(row->durations.count),
			xt_per_second(run->trace, row->durations.count),
			XT_LATENCY_CELLS(run, &row->durations),
			xtp_number(row->errors),
			xtp_number(row->preemptions),
		};

		run->api->add_row(table, cells);
	}
	for (size_t i = 0; (call = run->api->entry(state->calls.map, i, keys)); i++)
		abandon(run, call, xtp_who_of_key(keys[0]).host, call->cpu);
	xt_pairing_report(run, &state->pairing, "Calls", "with only one end in the range");
	if (!state->has_events)
		xt_note_missing_hook(run, "dom0op.hypercall", "dom0op.hypercall",
				     "x86: trace the entry to and the return from hypercalls");
}

const struct xtp_plugin xt_report_hypercall_latency = {
	XT_REPORT("hypercall-latency", struct latency),
	.summary = "how long hypercalls take, with errors and preemptions; needs xen-patches",
	.wants = wants,
	.begin = begin,
	.event = on_event,
	.gap = xt_pairing_on_gap,
	.report = report,
};
