/* Gathering a scheduling context. It is a plugin, so that it sees the same states as `why`. */
#include <stdio.h>

#include "dom0/analysis/analysis.h"
#include "dom0/analysis/flows/path_context.h"
#include "dom0/analysis/reports/cpu_history.h"
#include "dom0/analysis/reports/offline.h"
#include "dom0/state/thread_tracker.h"
#include "formats/base/units.h"

enum {
	/* Of a switch's prev_state. None is set for a thread that was preempted. */
	SLEEPING_STATES = 0xff,
};

enum want {
	WANT_SIGNAL,
	WANT_COPY,
	WANT_PAUSE,
	WANT_UNPAUSE,
	WANT_SWITCH,
};

enum {
	SIGNAL_FROM = 0,
	SIGNAL_TO = 1,
	COPY_CALLER = 0,
	COPY_FROM = 1,
	COPY_TO = 2,
	COPY_BYTES = 3,
	PAUSE_OF = 0,
	PAUSE_BY = 1,
	SWITCH_PREV_TID = 0,
	SWITCH_PREV_COMM = 1,
	SWITCH_PREV_STATE = 2,
	SWITCH_NEXT_TID = 3,
	SWITCH_FIELDS = 4,
};

static const struct xtp_want wants[] = {
	[WANT_SIGNAL] = { "hw.evtchn_send", { "domain", "target_domain" } },
	[WANT_COPY] = { "mem.grant_copied",
			{ "domain", "source_domain", "destination_domain", "bytes" } },
	[WANT_PAUSE] = { "dom0op.pause", { "domain", "by_domain" } },
	[WANT_UNPAUSE] = { "dom0op.unpause", { "domain", "by_domain" } },
	[WANT_SWITCH] = { "tracepoint.sched.sched_switch",
			  { "prev_pid", "prev_comm", "prev_state", "next_pid" } },
	{ 0 },
};

/* A domain's latest pause. */
struct pause {
	bool is_open;
	uint16_t by;
	uint64_t ended_time;
};

struct gathering {
	const struct xt_link *link;
	struct xt_sched_context *sched;
	size_t entries;
	struct xt_turns turns[2];     /* of the receiver's host, and of another */
	struct xtp_map *lane_numbers; /* of the vCPUs among the lanes, from 1 */
	struct xtp_map *pauses;

	/* Of the receiver's vCPU. */
	struct xt_thread_tracker turn;
	bool has_preempted; /* as in xt_thread_turn */
	uint32_t open_xen_gaps;
};

static void begin(struct xtp_run *run)
{
	struct gathering *state = xt_run_borrow_context(run);

	state->lane_numbers = run->api->new_map(run, sizeof(size_t), XT_REPORT_MAX_VCPUS);
	state->pauses = run->api->new_map(run, sizeof(struct pause), XT_REPORT_MAX_VCPUS);
	state->turn.since = run->trace->from;
}

/* As XT_APPEND(), with the element's address. It also gives false once too much has been kept. */
static bool append(struct xtp_run *run, void *array, size_t *count, const void *entry, size_t size)
{
	struct gathering *state = xt_run_borrow_context(run);

	if (state->entries++ >= XT_SCHED_CONTEXT_MAX_ENTRIES) {
		state->sched->is_past_limit = true;
		return false;
	}

	void *space = xt_array_grow(array, *count, size);
	if (!space) {
		run->api->fail(run, "no-memory", "out of memory");
		return false;
	}
	memcpy(space, entry, size);
	++*count;
	return true;
}

static bool is_of_domain(const struct xt_sock_event *sock, struct xtp_who who)
{
	return xtp_domain_key(xt_sock_event_vcpu(sock)) == xtp_domain_key(who);
}

static bool is_on_path(const struct xt_link *link, struct xtp_who who)
{
	return is_of_domain(link->send, who) || is_of_domain(link->receive, who) ||
	       (who.host == link->receive->host && who.domain == XT_BACKEND_DOMAIN);
}

static struct xt_lane *find_lane(struct xtp_run *run, struct xtp_who who)
{
	struct gathering *state = xt_run_borrow_context(run);
	struct xt_sched_context *sched = state->sched;
	size_t *number = run->api->find(state->lane_numbers, xtp_vcpu_key(who), 0);

	if (number && !*number &&
	    append(run, &sched->lanes, &sched->lane_count, &(struct xt_lane){ who },
		   sizeof(struct xt_lane)))
		*number = sched->lane_count;
	return number && *number ? &sched->lanes[*number - 1] : NULL;
}

static void add_interval(struct xtp_run *run, struct xt_lane *lane,
			 struct xt_sched_interval interval)
{
	if (interval.from < interval.to)
		append(run, &lane->intervals, &lane->count, &interval, sizeof(interval));
}

static void add_wait(struct xtp_run *run, struct xt_turns *turns, struct xt_lane *lane,
		     const struct xtp_stay *wait)
{
	uint64_t now = wait->from;
	uint64_t age = 0;

	while (xt_turns_recall(turns, wait->cpu, wait->from, age))
		age++;
	while (age--) {
		const struct xt_turn *turn = xt_turns_recall(turns, wait->cpu, wait->from, age);
		uint64_t from = xt_min(xt_max(turn->from, now), wait->to);
		uint64_t to = xt_min(xt_max(turn->to, from), wait->to);

		add_interval(run, lane,
			     (struct xt_sched_interval){ now, from, XTP_RUNNABLE, XTP_NOBODY });
		add_interval(run, lane,
			     (struct xt_sched_interval){ from, to, XTP_RUNNABLE, turn->domain });
		now = to;
	}
	add_interval(run, lane,
		     (struct xt_sched_interval){ now, wait->to, XTP_RUNNABLE, XTP_NOBODY });
}

static uint16_t find_pauser(struct xtp_run *run, const struct xtp_stay *stay)
{
	struct gathering *state = xt_run_borrow_context(run);
	const struct pause *pause = run->api->find(state->pauses, xtp_domain_key(stay->who), 0);

	return pause && (pause->is_open || pause->ended_time > stay->from) ? pause->by : XTP_NOBODY;
}

static void add_offline(struct xtp_run *run, struct xt_lane *lane, const struct xtp_stay *stay)
{
	const struct xt_domain_clues clues = xt_domain_clues_read(run, stay->who);
	uint16_t pauser = find_pauser(run, stay);
	enum xt_cause cause =
		xt_offline_cause(run->trace, stay, &clues, &(struct xt_stay_clues){ 0 });

	add_interval(
		run, lane,
		(struct xt_sched_interval){ stay->from, stay->to, XTP_OFFLINE, pauser,
					    pauser == XTP_NOBODY && cause == XT_DEVICE_MODEL });
}

static void on_stay(struct xtp_run *run, const struct xtp_stay *stay)
{
	struct gathering *state = xt_run_borrow_context(run);
	const struct xt_link *link = state->link;
	struct xt_turns *turns = &state->turns[stay->who.host != link->receive->host];

	if (stay->who.host != link->receive->host && stay->who.host != link->send->host)
		return;
	xt_turns_watch(turns, run, stay);

	struct xt_lane *lane = is_on_path(link, stay->who) ? find_lane(run, stay->who) : NULL;
	if (lane && stay->state == XTP_RUNNABLE)
		add_wait(run, turns, lane, stay);
	else if (lane && stay->state == XTP_OFFLINE)
		add_offline(run, lane, stay);
	else if (lane)
		add_interval(run, lane,
			     (struct xt_sched_interval){ stay->from, stay->to, stay->state,
							 XTP_NOBODY });
}

static void add_mark(struct xtp_run *run, struct xt_mark mark)
{
	struct xt_sched_context *sched = ((struct gathering *)xt_run_borrow_context(run))->sched;

	append(run, &sched->marks, &sched->mark_count, &mark, sizeof(mark));
}

static void on_mark(struct xtp_run *run, const struct xtp_event *event)
{
	const struct xt_link *link = ((struct gathering *)xt_run_borrow_context(run))->link;
	uint16_t sender = link->send->who.domain;
	uint16_t receiver = link->receive->who.domain;
	const uint64_t *values = event->values;

	if (event->running.host != link->receive->host)
		return;
	if (event->want == WANT_SIGNAL && values[SIGNAL_FROM] != values[SIGNAL_TO]) {
		if (values[SIGNAL_FROM] == sender && values[SIGNAL_TO] == XT_BACKEND_DOMAIN)
			add_mark(run, (struct xt_mark){ event->time, XT_MARK_SENDER_SIGNALS });
		if (values[SIGNAL_FROM] == XT_BACKEND_DOMAIN && values[SIGNAL_TO] == receiver)
			add_mark(run, (struct xt_mark){ event->time, XT_MARK_RECEIVER_SIGNALLED });
	} else if (event->want == WANT_COPY && values[COPY_CALLER] == XT_BACKEND_DOMAIN) {
		if (values[COPY_FROM] == sender && sender != XT_BACKEND_DOMAIN)
			add_mark(run, (struct xt_mark){ event->time, XT_MARK_COPY_FROM_SENDER });
		if (values[COPY_TO] == receiver && receiver != XT_BACKEND_DOMAIN)
			add_mark(run, (struct xt_mark){ event->time, XT_MARK_COPY_TO_RECEIVER,
							values[COPY_BYTES] });
	}
}

/* A pause that began before the range is put down to whoever ends it. */
static void on_pause(struct xtp_run *run, const struct xtp_event *event)
{
	struct gathering *state = xt_run_borrow_context(run);
	const struct xtp_who paused = { event->running.host, event->values[PAUSE_OF] };
	struct pause *pause = run->api->find(state->pauses, xtp_domain_key(paused), 0);

	if (!pause)
		return;
	if (!pause->is_open)
		pause->by = event->values[PAUSE_BY];
	pause->is_open = event->want == WANT_PAUSE;
	if (!pause->is_open)
		pause->ended_time = event->time;
}

static void on_switch(struct xtp_run *run, const struct xtp_event *event)
{
	struct gathering *state = xt_run_borrow_context(run);
	struct xt_sched_context *sched = state->sched;
	const struct xt_sock_event *receive = state->link->receive;
	struct xt_thread_tracker *turn = &state->turn;
	uint32_t tid = event->values[SWITCH_PREV_TID];
	uint32_t next_tid = event->values[SWITCH_NEXT_TID];

	if (!event->node || event->present != (1 << SWITCH_FIELDS) - 1 ||
	    xtp_vcpu_key(event->running) != xtp_vcpu_key(xt_sock_event_vcpu(receive)))
		return;
	sched->has_switches = true;

	bool is_sure = xt_thread_tracker_confirms(turn, tid);
	if (is_sure && turn->since < event->time) {
		struct xt_thread_turn ended = { turn->since, event->time, tid, "",
						state->has_preempted };

		snprintf(ended.comm, sizeof(ended.comm), "%s",
			 run->api->label(run, SWITCH_PREV_COMM) ?: "");
		append(run, &sched->turns, &sched->turn_count, &ended, sizeof(ended));
	}

	bool is_preempted = is_sure && state->has_preempted;
	if (tid == receive->tid)
		is_preempted = !(event->values[SWITCH_PREV_STATE] & SLEEPING_STATES);
	/* A vCPU that goes idle has lost the thread to another. */
	state->has_preempted = is_preempted && next_tid && next_tid != receive->tid;
	xt_thread_tracker_switch(turn, event->time, next_tid);
}

static void on_event(struct xtp_run *run, const struct xtp_event *event)
{
	if (event->want == WANT_SWITCH)
		on_switch(run, event);
	else if (event->node)
		return;
	else if (event->want == WANT_PAUSE || event->want == WANT_UNPAUSE)
		on_pause(run, event);
	else
		on_mark(run, event);
}

/* What is over before the range comes with the time of its start. */
static void on_gap(struct xtp_run *run, uint16_t host, XT_UNUSED uint16_t cpu, uint64_t time,
		   bool begins)
{
	struct gathering *state = xt_run_borrow_context(run);

	if (host != state->link->send->host && host != state->link->receive->host)
		return;
	state->open_xen_gaps += begins ? 1 : -1;
	state->sched->spans_loss |= time > run->trace->from;
}

static void on_node_gap(struct xtp_run *run, const struct xtp_node *node, uint16_t vcpu,
			uint64_t time, bool begins)
{
	struct gathering *state = xt_run_borrow_context(run);
	const struct xt_sock_event *receive = state->link->receive;

	if (!is_of_domain(receive, node->who) ||
	    (vcpu != XTP_ALL_VCPUS && vcpu != receive->who.vcpu))
		return;
	xt_thread_tracker_gap(&state->turn, time, begins);
	state->has_preempted = false;
}

static int finish(void *context, XT_UNUSED struct xt_results *results,
		  XT_UNUSED struct xt_error *err)
{
	struct gathering *state = context;
	struct xt_sched_context *sched = state->sched;

	sched->spans_loss |= state->open_xen_gaps;
	if (sched->spans_loss || sched->is_past_limit)
		sched->mark_count = 0;
	return 0;
}

static const struct xtp_plugin path_plugin = {
	.version = XTP_VERSION,
	.size = sizeof(struct xtp_plugin),
	.name = "explain",
	.wants = wants,
	.begin = begin,
	.event = on_event,
	.stay = on_stay,
	.gap = on_gap,
	.node_gap = on_node_gap,
};

/* Between hosts the receive may seem to come first, and its waits reach back from it. */
static struct xt_cursor narrow(const struct xt_cursor *all, const struct xt_link *link)
{
	const struct xt_sock_event *receive = link->receive;
	uint64_t margin = xt_max(link->send->bound, receive->bound) + 1;
	uint64_t from = link->send->began;
	uint64_t to = xt_max(link->send->time, receive->time);

	if (link->send->host != receive->host) {
		uint64_t ns = xt_max(receive->waits.first_arrived, receive->waits.last_arrived);
		uint64_t queued =
			xt_min(xt_ns_to_cycles(ns, all->trace->cpu_khz ?: 1), receive->time);

		from = xt_min(from, xt_min(receive->began, receive->time - queued));
	}
	return xt_cursor_within(all, from - xt_min(margin, from), to + xt_min(margin, ~to));
}

int xt_sched_context_gather(const struct xt_trace *trace, const struct xt_schema_registry *schemas,
			    const struct xt_link *link, struct xt_sched_context *sched,
			    struct xt_error *err)
{
	struct gathering state = { link, sched };
	struct xt_plugin_set plugins = { .plugins[0] = { path_plugin, true }, .count = 1 };
	const struct xt_analysis_request request = { .plugins = &plugins,
						     .subject.domain = XTP_NOBODY,
						     .is_quiet = true,
						     .deliver = finish,
						     .context = &state };
	struct xt_cursor cursor = narrow(&(struct xt_cursor){ trace, schemas }, link);

	int result = xt_analyse(&cursor, &request, err);
	xt_cursor_release(&cursor);
	return result;
}
