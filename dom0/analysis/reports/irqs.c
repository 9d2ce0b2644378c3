/* Interrupts: those that the host handles, those that stop a guest, and those given to one. */
#include <string.h>

#include "dom0/analysis/reports/counters.h"
#include "dom0/analysis/reports/pairing.h"

enum {
	MAX_IRQS = 2 * 1024,
	MAX_IRQS_ON_CPUS = 8 * 1024,
	MAX_VECTORS = 2 * 1024,
	MAX_PENDING = 32 * 1024,
};

enum {
	WANT_HANDLED,
	WANT_PENDING,
	WANT_INJECTED,
	WANT_EXITS,
};

enum {
	FIELD_IRQ,
	FIELD_START,
	FIELD_END,
	FIELD_VECTOR = 0,
	FIELD_DOMAIN,
	FIELD_VCPU,
};

#define NO_VECTOR UINT64_MAX

static const struct xtp_want wants[] = {
	[WANT_HANDLED] = { "hw.irq.handled", { "irq", "start_cycles", "end_cycles" } },
	[WANT_PENDING] = { "hw.irq.guest_pending", { "vector", "domain", "vcpu" } },
	[WANT_INJECTED] = { "hvm.inject_interrupt", { "vector" } },
	[WANT_EXITS] = { "hvm.interrupt", { "vector" } },
	{ "hvm.nmi" },
	{ "hvm.smi" },
	{ "hvm.mce" },
	{ 0 },
};

struct pending {
	bool is_open;
	uint64_t time;
	uint64_t mark;
};

struct irqs {
	struct xt_pairing pairing;
	bool has_pending;
	struct xt_cached_map handled; /* by host and IRQ */
	struct xt_cached_map on_cpus; /* by host and IRQ, and CPU */
	/* These two are by domain and want, and vector. */
	struct xt_cached_map injected;
	struct xt_cached_map exits;
	struct xt_cached_map pending; /* by vCPU and vector */
	struct xt_cached_map waits;   /* by domain and vector */
};

static void begin(struct xtp_run *run)
{
	struct irqs *irqs = run->state;

	xt_pairing_begin(run, &irqs->pairing);
	xt_cached_map_begin(run, &irqs->pending, sizeof(struct pending), MAX_PENDING);
	xt_cached_map_begin(run, &irqs->waits, sizeof(struct xt_durations), MAX_VECTORS);
	xt_cached_map_begin(run, &irqs->handled, sizeof(struct xt_durations), MAX_IRQS);
	xt_cached_map_begin(run, &irqs->on_cpus, sizeof(struct xt_durations), MAX_IRQS_ON_CPUS);
	xt_cached_map_begin(run, &irqs->injected, sizeof(struct xt_counter), MAX_VECTORS);
	xt_cached_map_begin(run, &irqs->exits, sizeof(struct xt_counter), MAX_VECTORS);
}

static void count_handled(struct xtp_run *run, const struct xtp_event *event)
{
	struct irqs *irqs = run->state;
	struct xtp_who host = { .host = event->running.host };
	uint64_t key = xt_owned_key(host, event->values[FIELD_IRQ]);
	/* Only the counter's low words are logged, and they may wrap between the two. */
	uint32_t ticks = event->values[FIELD_END] - event->values[FIELD_START];
	struct xt_durations *irq = xt_cached_map_find(run, &irqs->handled, key, 0);
	struct xt_durations *on_cpu = xt_cached_map_find(run, &irqs->on_cpus, key, event->cpu);

	if (irq && !irq->count)
		xt_durations_keep_histogram(run, irq, &irqs->pairing.histograms);
	if (irq)
		xt_durations_add(run, irq, ticks);
	if (on_cpu)
		xt_durations_add(run, on_cpu, ticks);
}

static void count_vector(struct xtp_run *run, const struct xtp_event *event)
{
	struct irqs *irqs = run->state;
	bool is_exit = event->want >= WANT_EXITS;
	uint64_t vector =
		xt_has_field(event, FIELD_VECTOR) ? event->values[FIELD_VECTOR] : NO_VECTOR;
	struct xtp_cell *cells = xt_counters_add(run, is_exit ? &irqs->exits : &irqs->injected,
						 xt_owned_key(event->running, event->want), vector);

	if (cells && is_exit)
		*cells++ = xtp_text(wants[event->want].event + strlen("hvm."));
	if (cells)
		*cells = xt_number_if(vector != NO_VECTOR, vector);
}

/* An earlier one that is still open was merged with one that the guest had yet to take. */
static void note_pending(struct xtp_run *run, const struct xtp_event *event)
{
	struct irqs *irqs = run->state;
	struct xtp_who who = { event->running.host, event->values[FIELD_DOMAIN],
			       event->values[FIELD_VCPU] };
	struct pending *pending = xt_cached_map_find(run, &irqs->pending, xtp_vcpu_key(who),
						     event->values[FIELD_VECTOR]);

	irqs->has_pending = true;
	if (pending)
		*pending = (struct pending){ true, event->time,
					     xt_pairing_mark(run, &irqs->pairing, who.host,
							     XTP_NO_CPU) };
}

static void time_injection(struct xtp_run *run, const struct xtp_event *event)
{
	struct irqs *irqs = run->state;
	uint64_t vector = event->values[FIELD_VECTOR];
	struct pending *pending =
		xt_cached_map_find(run, &irqs->pending, xtp_vcpu_key(event->running), vector);
	bool was_open = pending && pending->is_open && pending->time <= event->time;

	if (pending)
		pending->is_open = false;
	if (!event->is_chosen)
		return;
	if (!was_open) {
		irqs->pairing.unpaired++;
	} else if (xt_pairing_spans_gap(run, &irqs->pairing, event->running.host, XTP_NO_CPU,
					pending->mark)) {
		irqs->pairing.across_gaps++;
	} else {
		struct xt_durations *waits = xt_cached_map_find(
			run, &irqs->waits, xt_owned_key(event->running, vector), 0);

		if (waits)
			xt_pairing_count(run, &irqs->pairing, waits, event->time - pending->time);
	}
}

static void on_event(struct xtp_run *run, const struct xtp_event *event)
{
	const struct irqs *irqs = run->state;

	if (event->want == WANT_PENDING && xt_has_field(event, FIELD_VCPU))
		note_pending(run, event);
	if (event->want == WANT_INJECTED && irqs->has_pending)
		time_injection(run, event);
	if (!event->is_chosen || event->want == WANT_PENDING)
		return;
	if (event->want != WANT_HANDLED)
		count_vector(run, event);
	else if (xt_has_field(event, FIELD_END))
		count_handled(run, event);
}

static void report_handled(struct xtp_run *run, struct xtp_map *handled)
{
	static const struct xtp_column columns[] = {
		{ "host", XTP_HOST, XTP_KEY },
		{ "irq", XTP_ID, XTP_KEY },
		{ "count", XTP_COUNT },
		{ "per_second", XTP_REAL, XTP_COMPARED },
		{ "cost", XTP_DURATION, XTP_RANKS },
		{ "load", XTP_SHARE, XTP_COMPARED },
		{ "mean", XTP_DURATION, XTP_COMPARED },
		{ "median", XTP_DURATION },
		{ "p99", XTP_DURATION, XTP_COMPARED },
		{ "max", XTP_DURATION },
		{ 0 },
	};
	struct xtp_table *table = xt_add_table(run, "irqs", "Host interrupts", XTP_ROWS, columns);
	const struct xt_durations *irq;
	uint64_t keys[2];

	for (size_t i = 0; (irq = run->api->entry(handled, i, keys)); i++) {
		const struct xtp_cell cells[] = {
			xt_owner_cell(keys[0]),
			xtp_number((uint32_t)keys[0]),
			xtp_number(irq->count),
			xt_per_second(run->trace, irq->count),
			xt_sum_cell(irq),
			xt_load_cell(run->trace, irq),
			xt_mean_cell(irq),
			xt_percentile_cell(run, irq, 50),
			xt_percentile_cell(run, irq, 99),
			xt_max_cell(irq),
		};

		run->api->add_row(table, cells);
	}
}

static void report_cpus(struct xtp_run *run, struct xtp_map *on_cpus)
{
	static const struct xtp_column columns[] = {
		{ "host", XTP_HOST, XTP_KEY },
		{ "irq", XTP_ID, XTP_KEY },
		{ "cpu", XTP_ID, XTP_KEY },
		{ "count", XTP_COUNT },
		{ "per_second", XTP_REAL, XTP_COMPARED },
		{ "cost", XTP_DURATION, XTP_RANKS },
		{ "max", XTP_DURATION },
		{ 0 },
	};
	struct xtp_table *table =
		xt_add_table(run, "irq_cpus", "Host interrupts by CPU", XTP_ROWS, columns);
	const struct xt_durations *irq;
	uint64_t keys[2];

	for (size_t i = 0; (irq = run->api->entry(on_cpus, i, keys)); i++) {
		const struct xtp_cell cells[] = {
			xt_owner_cell(keys[0]),
			xtp_number((uint32_t)keys[0]),
			xtp_number(keys[1]),
			xtp_number(irq->count),
			xt_per_second(run->trace, irq->count),
			xt_sum_cell(irq),
			xt_max_cell(irq),
		};

		run->api->add_row(table, cells);
	}
}

static void report_waits(struct xtp_run *run, struct irqs *irqs)
{
	static const struct xtp_column columns[] = {
		{ "domain", XTP_DOMAIN, XTP_KEY },
		{ "vector", XTP_ID, XTP_KEY },
		{ "count", XTP_COUNT },
		XT_LATENCY_COLUMNS,
		{ 0 },
	};
	struct xtp_table *table =
		xt_add_table(run, "injection_waits", "From pending to injected", XTP_ROWS, columns);
	const struct xt_durations *waits;
	uint64_t keys[2];

	for (size_t i = 0; (waits = run->api->entry(irqs->waits.map, i, keys)); i++) {
		const struct xtp_cell cells[] = {
			xt_owner_cell(keys[0]),
			xtp_number((uint32_t)keys[0]),
			xtp_number(waits->count),
			XT_LATENCY_CELLS(run, waits),
		};

		run->api->add_row(table, cells);
	}
	xt_pairing_report(run, &irqs->pairing, "Injections", "that were not seen pending");
}

static const struct xtp_layout injected_layout = XT_COUNTER_LAYOUT(
	"injected", "Interrupts injected into guests", { "vector", XTP_ID, XTP_KEY });

static const struct xtp_layout exits_layout =
	XT_COUNTER_LAYOUT("interrupt_exits", "Exits that the host's interrupts caused",
			  { "cause", XTP_TEXT, XTP_KEY }, { "vector", XTP_ID, XTP_KEY });

static void report(struct xtp_run *run)
{
	struct irqs *irqs = run->state;

	if (xt_expect_class(run, "hw.irq", "host interrupts") && run->trace->host_count > 1)
		run->api->note(run, "mixed-clocks",
			       "handlers are timed in each host's cycles but shown at one rate; "
			       "if the hosts' rates differ, report on each alone");
	xt_expect_class(run, "hvm.handler", "interrupts of HVM guests");
	if (!irqs->has_pending)
		xt_note_missing_histograms(run, irqs->pairing.histograms);

	report_handled(run, irqs->handled.map);
	report_cpus(run, irqs->on_cpus.map);
	xt_counters_report(run, &irqs->injected, &injected_layout);
	xt_counters_report(run, &irqs->exits, &exits_layout);
	if (irqs->has_pending)
		report_waits(run, irqs);
}

const struct xtp_plugin xt_report_irqs = {
	XT_REPORT("irqs", struct irqs),
	.summary = "host interrupts with their handlers' time, and those of HVM guests",
	.wants = wants,
	.begin = begin,
	.event = on_event,
	.gap = xt_pairing_on_gap,
	.report = report,
};
