/*
 * Hypercalls, and the other ways in which PV guests enter Xen
 *
 * Xen logs the start of each and never its end, so there are counts and no costs.
 */
#include <string.h>

#include "dom0/analysis/reports/cached_map.h"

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

struct counter {
	uint64_t count;
	const char *name;
	const char *detail; /* a command or a trap; or NULL */
};

struct hypercalls {
	struct xt_cached_map calls[CALL_KINDS]; /* by domain and op */
	struct xt_cached_map commands;		/* by domain and op, and command and want */
	struct xt_cached_map entries;		/* by domain and want, and trap */
};

static void begin(struct xtp_run *run)
{
	struct hypercalls *state = run->state;

	for (int kind = 0; kind < CALL_KINDS; kind++)
		xt_cached_map_begin(run, &state->calls[kind], sizeof(struct counter), MAX_ROWS);
	xt_cached_map_begin(run, &state->commands, sizeof(struct counter), MAX_ROWS);
	xt_cached_map_begin(run, &state->entries, sizeof(struct counter), MAX_ROWS);
}

static void count_call(struct xtp_run *run, const struct xtp_event *event)
{
	struct hypercalls *state = run->state;
	uint64_t key = xt_owned_key(event->running, event->values[FIELD_OP]);
	struct counter *call = xt_cached_map_find(run, &state->calls[event->want], key, 0);

	if (call && !call->count++)
		call->name = xt_name_value(run, event, FIELD_OP);
	if (!xt_has_field(event, FIELD_CMD))
		return;

	struct counter *command = xt_cached_map_find(
		run, &state->commands, key, event->values[FIELD_CMD] * CALL_KINDS + event->want);
	if (command && !command->count++) {
		command->name = xt_name_value(run, event, FIELD_OP);
		command->detail = xt_name_value(run, event, FIELD_CMD);
	}
}

static void count_entry(struct xtp_run *run, const struct xtp_event *event)
{
	struct hypercalls *state = run->state;
	struct counter *entry =
		xt_cached_map_find(run, &state->entries, xt_owned_key(event->running, event->want),
				   event->values[FIELD_VECTOR]);

	if (!entry || entry->count++)
		return;
	entry->name = wants[event->want].event + strlen("pv.");
	if (xt_has_field(event, FIELD_VECTOR))
		entry->detail = xt_name_value(run, event, FIELD_VECTOR);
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
	{ "domain", XTP_DOMAIN, XTP_KEY },	  { "op", XTP_TEXT, XTP_KEY },
	{ "number", XTP_ID, XTP_NOT_IN_TEXT },	  { "count", XTP_COUNT, XTP_RANKS },
	{ "per_second", XTP_REAL, XTP_COMPARED }, { 0 },
};

static const struct xtp_layout call_layouts[CALL_KINDS] = {
	[WANT_HYPERCALL] = { "hypercalls", "PV hypercalls", XTP_ROWS, call_columns },
	[WANT_SUBCALL] = { "subcalls", "Calls within multicalls", XTP_ROWS, call_columns },
	[WANT_VMMCALL] = { "vmmcalls", "HVM hypercalls", XTP_ROWS, call_columns },
};

static void report_calls(struct xtp_run *run, struct xtp_map *calls, int kind)
{
	struct xtp_table *table = run->api->add_table(run, &call_layouts[kind]);
	const struct counter *call;
	uint64_t keys[2];

	for (size_t i = 0; (call = run->api->entry(calls, i, keys)); i++) {
		const struct xtp_cell cells[] = {
			xt_owner_cell(keys[0]),
			xtp_text(call->name),
			xt_number_if((uint32_t)keys[0] != VIRIDIAN_OP, (uint32_t)keys[0]),
			xtp_number(call->count),
			xt_per_second(run->trace, call->count),
		};

		run->api->add_row(table, cells);
	}
}

static void report_commands(struct xtp_run *run, struct xtp_map *commands)
{
	static const struct xtp_column columns[] = {
		{ "domain", XTP_DOMAIN, XTP_KEY },
		{ "op", XTP_TEXT, XTP_KEY },
		{ "cmd", XTP_TEXT, XTP_KEY },
		{ "subcall", XTP_BOOL, XTP_KEY },
		{ "count", XTP_COUNT, XTP_RANKS },
		{ "per_second", XTP_REAL, XTP_COMPARED },
		{ 0 },
	};
	static const struct xtp_layout layout = { "commands", "PV hypercalls by command", XTP_ROWS,
						  columns };
	struct xtp_table *table = run->api->add_table(run, &layout);
	const struct counter *command;
	uint64_t keys[2];

	for (size_t i = 0; (command = run->api->entry(commands, i, keys)); i++) {
		const struct xtp_cell cells[] = {
			xt_owner_cell(keys[0]),
			xtp_text(command->name),
			xtp_text(command->detail),
			xtp_number(keys[1] % CALL_KINDS == WANT_SUBCALL),
			xtp_number(command->count),
			xt_per_second(run->trace, command->count),
		};

		run->api->add_row(table, cells);
	}
}

static void report_entries(struct xtp_run *run, struct xtp_map *entries)
{
	static const struct xtp_column columns[] = {
		{ "domain", XTP_DOMAIN, XTP_KEY },
		{ "kind", XTP_TEXT, XTP_KEY },
		{ "trap", XTP_TEXT, XTP_KEY },
		{ "count", XTP_COUNT, XTP_RANKS },
		{ "per_second", XTP_REAL, XTP_COMPARED },
		{ 0 },
	};
	static const struct xtp_layout layout = { "pv_entries", "Other entries of PV guests",
						  XTP_ROWS, columns };
	struct xtp_table *table = run->api->add_table(run, &layout);
	const struct counter *entry;
	uint64_t keys[2];

	for (size_t i = 0; (entry = run->api->entry(entries, i, keys)); i++) {
		const struct xtp_cell cells[] = {
			xt_owner_cell(keys[0]),
			xtp_text(entry->name),
			xtp_text(entry->detail),
			xtp_number(entry->count),
			xt_per_second(run->trace, entry->count),
		};

		run->api->add_row(table, cells);
	}
}

static bool has_multicalls(struct xtp_run *run, struct xtp_map *calls)
{
	const struct counter *call;

	for (size_t i = 0; (call = run->api->entry(calls, i, NULL)); i++)
		if (call->name && !strcmp(call->name, "multicall"))
			return true;
	return false;
}

static void report(struct xtp_run *run)
{
	struct hypercalls *state = run->state;

	xt_expect_class(run, "pv.entry", "PV hypercalls");
	xt_expect_class(run, "hvm.handler", "HVM hypercalls");
	if (has_multicalls(run, state->calls[WANT_HYPERCALL].map))
		xt_expect_class(run, "pv.subcall", "calls within multicalls");

	for (int kind = 0; kind < CALL_KINDS; kind++)
		report_calls(run, state->calls[kind].map, kind);
	report_commands(run, state->commands.map);
	report_entries(run, state->entries.map);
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
