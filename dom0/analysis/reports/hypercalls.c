/*
 * Hypercalls, and the other ways in which PV guests enter Xen
 *
 * Xen logs the start of each and never its end, so there are counts and no costs.
 */
#include <string.h>

#include "dom0/analysis/reports/counters.h"

/* The op of all Viridian's hypercalls, whose numbers Xen does not log. */
#define VIRIDIAN_OP UINT32_MAX

enum {
	MAX_ROWS = 4 * 1024,
};

enum {
	WANT_HYPERCALL,
	WANT_SUBCALL,
	WANT_VMMCALL,
	CALL_KINDS,
};

enum {
	FIELD_OP,
	FIELD_CMD,
	FIELD_VECTOR = 0,
};

static const struct xtp_want wants[] = {
	[WANT_HYPERCALL] = { "pv.hypercall", { "op", "cmd" } },
	[WANT_SUBCALL] = { "pv.subcall", { "op", "cmd" } },
	[WANT_VMMCALL] = { "hvm.vmmcall", { "op" } },
	{ "pv.trap", { "vector" } },
	{ "pv.page_fault" },
	{ "pv.forced_invalid_op" },
	{ "pv.emulate_privop" },
	{ "pv.math_state_restore" },
	{ "pv.paging_fixup" },
	{ "pv.gdt_ldt_mapping_fault" },
	{ "pv.ptwr_emulation" },
	{ 0 },
};

struct hypercalls {
	bool has_multicalls;
	struct xt_cached_map calls[CALL_KINDS]; /* by domain and op */
	struct xt_cached_map commands;		/* by domain and op, and command and want */
	struct xt_cached_map entries;		/* by domain and want, and trap */
};

static void begin(struct xtp_run *run)
{
	struct hypercalls *state = run->state;

	for (int kind = 0; kind < CALL_KINDS; kind++)
		xt_cached_map_begin(run, &state->calls[kind], sizeof(struct xt_counter), MAX_ROWS);
	xt_cached_map_begin(run, &state->commands, sizeof(struct xt_counter), MAX_ROWS);
	xt_cached_map_begin(run, &state->entries, sizeof(struct xt_counter), MAX_ROWS);
}

static void count_call(struct xtp_run *run, const struct xtp_event *event)
{
	struct hypercalls *state = run->state;
	uint64_t key = xt_owned_key(event->running, event->values[FIELD_OP]);
	uint32_t op = event->values[FIELD_OP];
	struct xtp_cell *cells = xt_counters_add(run, &state->calls[event->want], key, 0);

	if (cells) {
		cells[0] = xtp_text(xt_name_value(run, event, FIELD_OP));
		cells[1] = xt_number_if(op != VIRIDIAN_OP, op);
		state->has_multicalls |= event->want == WANT_HYPERCALL &&
					 strcmp(cells[0].text ?: "", "multicall") == 0;
	}
	if (!xt_has_field(event, FIELD_CMD))
		return;
	cells = xt_counters_add(run, &state->commands, key,
				event->values[FIELD_CMD] * CALL_KINDS + event->want);
	if (cells) {
		cells[0] = xtp_text(xt_name_value(run, event, FIELD_OP));
		cells[1] = xtp_text(xt_name_value(run, event, FIELD_CMD));
		cells[2] = xtp_number(event->want == WANT_SUBCALL);
	}
}

static void count_entry(struct xtp_run *run, const struct xtp_event *event)
{
	struct hypercalls *state = run->state;
	struct xtp_cell *cells =
		xt_counters_add(run, &state->entries, xt_owned_key(event->running, event->want),
				event->values[FIELD_VECTOR]);

	if (!cells)
		return;
	cells[0] = xtp_text(wants[event->want].event + strlen("pv."));
	if (xt_has_field(event, FIELD_VECTOR))
		cells[1] = xtp_text(xt_name_value(run, event, FIELD_VECTOR));
}

static void on_event(struct xtp_run *run, const struct xtp_event *event)
{
	if (!event->is_chosen)
		return;
	if (event->want >= CALL_KINDS)
		count_entry(run, event);
	else if (xt_has_field(event, FIELD_OP))
		count_call(run, event);
}

static const struct xtp_column call_columns[] = {
	XT_COUNTER_COLUMNS({ "op", XTP_TEXT, XTP_KEY }, { "number", XTP_ID, XTP_NOT_IN_TEXT }),
	{ 0 },
};

static const struct xtp_layout call_layouts[CALL_KINDS] = {
	[WANT_HYPERCALL] = { "hypercalls", "PV hypercalls", XTP_ROWS, call_columns },
	[WANT_SUBCALL] = { "subcalls", "Calls within multicalls", XTP_ROWS, call_columns },
	[WANT_VMMCALL] = { "vmmcalls", "HVM hypercalls", XTP_ROWS, call_columns },
};

static const struct xtp_layout commands_layout =
	XT_COUNTER_LAYOUT("commands", "PV hypercalls by command", { "op", XTP_TEXT, XTP_KEY },
			  { "cmd", XTP_TEXT, XTP_KEY }, { "subcall", XTP_BOOL, XTP_KEY });

static const struct xtp_layout entries_layout =
	XT_COUNTER_LAYOUT("pv_entries", "Other entries of PV guests", { "kind", XTP_TEXT, XTP_KEY },
			  { "trap", XTP_TEXT, XTP_KEY });

static void report(struct xtp_run *run)
{
	struct hypercalls *state = run->state;

	xt_expect_class(run, "pv.entry", "PV hypercalls");
	xt_expect_class(run, "hvm.handler", "HVM hypercalls");
	if (state->has_multicalls)
		xt_expect_class(run, "pv.subcall", "calls within multicalls");

	for (int kind = 0; kind < CALL_KINDS; kind++)
		xt_counters_report(run, &state->calls[kind], &call_layouts[kind]);
	xt_counters_report(run, &state->commands, &commands_layout);
	xt_counters_report(run, &state->entries, &entries_layout);
}

const struct xtp_plugin xt_report_hypercalls = {
	XT_REPORT("hypercalls", struct hypercalls),
	.summary = "hypercalls by domain and operation, and PV guests' faults and traps",
	.wants = wants,
	.begin = begin,
	.event = on_event,
	.report = report,
	.takes_cpu_order = true,
};
