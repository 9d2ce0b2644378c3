/*
 * `evtchn-latency`: from a send on an event channel until its target runs. It needs xen-patches.
 *
 * A stay is delivered only when it ends, so sends are queued by target until that stay comes.
 */
#include <stdlib.h>

#include "dom0/analysis/reports/pairing.h"

enum {
	MAX_ROWS = 8 * 1024,
	/* Past this many for one target, a send is merged with a recent one of its row. */
	MAX_SINGLE_SENDS = 64 * 1024,
	RECENT_SENDS = 256,
	MAX_SPACE = 1024 * 1024, /* in sends, of all targets */
};

enum {
	FIELD_DOMAIN,
	FIELD_TARGET_DOMAIN,
	FIELD_TARGET_VCPU,
};

static const struct xtp_want wants[] = {
	{ "hw.evtchn_send", { "domain", "target_domain", "target_vcpu" } },
	{ 0 },
};

struct row {
	struct xt_durations durations;
	uint64_t found_running;
};

/* Merged sends keep only the first one's time, which is enough if the target was running. */
struct send {
	struct row *row;
	uint64_t time;
	uint64_t mark;
	uint64_t count;
};

struct target {
	struct send *sends; /* the earliest first */
	size_t count;
	size_t space;
};

struct latency {
	struct xt_pairing pairing;
	bool has_events;
	size_t space;
	uint64_t past_limit;
	struct xt_cached_map targets; /* by vCPU */
	struct xt_cached_map rows;    /* by the sender's domain, and the target's */
};

static void begin(struct xtp_run *run)
{
	struct latency *state = run->state;

	xt_pairing_begin(run, &state->pairing);
	xt_cached_map_begin(run, &state->targets, sizeof(struct target), XT_REPORT_MAX_VCPUS);
	xt_cached_map_begin(run, &state->rows, sizeof(struct row), MAX_ROWS);
}

static bool join_recent(struct target *target, const struct send *send)
{
	for (size_t i = target->count; i > MAX_SINGLE_SENDS && target->count - i < RECENT_SENDS;) {
		struct send *recent = &target->sends[--i];

		if (recent->row == send->row && recent->mark == send->mark) {
			recent->count++;
			return true;
		}
	}
	return false;
}

static bool make_space(struct latency *state, struct target *target)
{
	size_t more = target->space / 2 + 1;

	if (target->count < target->space)
		return true;

	struct send *sends =
		state->space + more <= MAX_SPACE
			? realloc(target->sends, (target->space + more) * sizeof(*sends))
			: NULL;
	if (!sends)
		return false;
	target->sends = sends;
	target->space += more;
	state->space += more;
	return true;
}

static void on_event(struct xtp_run *run, const struct xtp_event *event)
{
	struct latency *state = run->state;
	const struct xtp_who from = { event->running.host, event->values[FIELD_DOMAIN] };
	const struct xtp_who to = { from.host, event->values[FIELD_TARGET_DOMAIN],
				    event->values[FIELD_TARGET_VCPU] };

	state->has_events = true;
	if (!event->is_chosen || !xt_has_field(event, FIELD_TARGET_VCPU))
		return;

	struct target *target = xt_cached_map_find(run, &state->targets, xtp_vcpu_key(to), 0);
	const struct send send = {
		xt_cached_map_find(run, &state->rows, xtp_domain_key(from), xtp_domain_key(to)),
		event->time,
		xt_pairing_mark(run, &state->pairing, from.host, XTP_NO_CPU),
		1,
	};
	if (!target || !send.row || join_recent(target, &send))
		return;
	if (make_space(state, target))
		target->sends[target->count++] = send;
	else
		state->past_limit++;
}

static void count_send(struct xtp_run *run, const struct send *send, uint64_t ticks)
{
	struct latency *state = run->state;

	for (uint64_t i = 0; i < send->count; i++)
		xt_pairing_count(run, &state->pairing, &send->row->durations, ticks);
}

/* @is_hidden means that a gap has ended the target's stay, but is not yet reported to us. */
static void abandon(struct xtp_run *run, const struct send *send, uint16_t host, bool is_hidden)
{
	struct latency *state = run->state;

	if (is_hidden || xt_pairing_spans_gap(run, &state->pairing, host, XTP_NO_CPU, send->mark))
		state->pairing.across_gaps += send->count;
	else
		state->pairing.unpaired += send->count;
}

static void decide(struct xtp_run *run, const struct send *send, const struct xtp_stay *stay)
{
	struct latency *state = run->state;

	if (stay->state == XTP_RUNNING) {
		send->row->found_running += send->count;
		count_send(run, send, 0);
	} else if (stay->state == XTP_UNKNOWN || stay->after != XTP_RUNNING) {
		abandon(run, send, stay->who.host,
			stay->state != XTP_UNKNOWN && stay->to < run->trace->to);
	} else if (send->count > 1) {
		state->past_limit += send->count;
	} else {
		count_send(run, send, stay->to - send->time);
	}
}

static void on_stay(struct xtp_run *run, const struct xtp_stay *stay)
{
	struct latency *state = run->state;
	bool is_known = stay->state != XTP_UNKNOWN;
	bool waits_on = is_known && stay->state != XTP_RUNNING && stay->after != XTP_RUNNING &&
			stay->after != XTP_UNKNOWN;
	struct target *target =
		waits_on ? NULL
			 : xt_cached_map_find(run, &state->targets, xtp_vcpu_key(stay->who), 0);
	size_t done = 0;

	if (!target)
		return;
	for (; done < target->count && target->sends[done].time < stay->to + is_known; done++)
		decide(run, &target->sends[done], stay);
	target->count -= done;
	if (done)
		memmove(target->sends, target->sends + done, target->count * sizeof(struct send));
}

static const struct xtp_column columns[] = {
	{ "domain", XTP_DOMAIN, XTP_KEY },
	{ "target", XTP_DOMAIN, XTP_KEY },
	{ "count", XTP_COUNT },
	{ "per_second", XTP_REAL, XTP_COMPARED | XTP_NOT_IN_TEXT },
	{ "running", XTP_COUNT },
	XT_LATENCY_COLUMNS,
	{ 0 },
};

static void report_rows(struct xtp_run *run, struct xtp_map *rows)
{
	struct xtp_table *table =
		xt_add_table(run, "pairs", "Event channels, from the send until the target runs",
			     XTP_ROWS, columns);
	const struct row *row;
	uint64_t keys[2];

	for (size_t i = 0; (row = run->api->entry(rows, i, keys)); i++) {
		const struct xtp_cell cells[] = {
			xtp_domain(xtp_who_of_key(keys[0])),
			xtp_domain(xtp_who_of_key(keys[1])),
			xtp_number(row->durations.count),
			xt_per_second(run->trace, row->durations.count),
			xtp_number(row->found_running),
			XT_LATENCY_CELLS(run, &row->durations),
		};

		if (row->durations.count)
			run->api->add_row(table, cells);
	}
}

static void report(struct xtp_run *run)
{
	struct latency *state = run->state;
	const struct target *target;
	uint64_t keys[2];

	report_rows(run, state->rows.map);
	for (size_t i = 0; (target = run->api->entry(state->targets.map, i, keys)); i++) {
		for (size_t k = 0; k < target->count; k++)
			abandon(run, &target->sends[k], xtp_who_of_key(keys[0]).host, false);
	}
	xt_pairing_report(run, &state->pairing, "Sends", "whose target is not seen to run");
	if (state->past_limit)
		run->api->note(run, "limit",
			       "%" PRIu64 " sends are not counted, since too many waited at once; "
			       "choose fewer with --filter",
			       state->past_limit);
	if (state->has_events)
		xt_expect_class(run, "sched.min", "target running");
	else
		xt_note_missing_hook(run, "hw.evtchn_send", "sched.min,hw.evtchn",
				     "evtchn: trace sends and deliveries");
}

static void end(struct xtp_run *run)
{
	struct latency *state = run->state;
	struct target *target;

	for (size_t i = 0; (target = run->api->entry(state->targets.map, i, NULL)); i++)
		free(target->sends);
}

const struct xtp_plugin xt_report_evtchn_latency = {
	XT_REPORT("evtchn-latency", struct latency),
	.summary = "from a send on an event channel until its target runs; needs xen-patches",
	.wants = wants,
	.begin = begin,
	.event = on_event,
	.stay = on_stay,
	.gap = xt_pairing_on_gap,
	.report = report,
	.end = end,
};
