/*
 * `threads`: which thread of a guest held each CPU, and which were kept waiting
 *
 * A guest's switches cut a vCPU's time into turns, and Xen's records cut it into stays. Each is
 * known only as it ends: a stay's state by the record after it, and a turn's thread by the switch
 * after it, which must agree with the one before. So a vCPU keeps two lists: the stays that have
 * ended within its present turn, by CPU; and the turns that have ended within its present stay, by
 * thread.
 */
#include <string.h>

#include "dom0/analysis/reports/threads.h"
#include "dom0/state/thread_tracker.h"

#define IDLE_NAME "(idle)"
#define UNKNOWN_TID UINT64_MAX

enum {
	MAX_THREADS = 256 * 1024,
	MAX_PARTS = 1024 * 1024,
};

/* Of Linux's common_flags: the context in which an event was logged. */
enum {
	FLAG_HARDIRQ = 0x08,
	FLAG_SOFTIRQ = 0x10,
	FLAG_NMI = 0x40,
};

enum want {
	WANT_SWITCH,
	WANT_WAKING,
};

enum field {
	FIELD_PID,
	FIELD_PREV_COMM,
	FIELD_PREV_TID,
	FIELD_NEXT_COMM,
	FIELD_NEXT_TID,
	FIELD_PREV_STATE,

	FIELD_WAKER_COMM = FIELD_PID + 1,
	FIELD_WAKER_TID,
	FIELD_WOKEN_TID,
	FIELD_FLAGS,
};

/* Ticks in one of a vCPU's lists, or in the answer. */
struct part {
	uint64_t ticks;
	uint16_t cpu;
	struct xt_guest_thread *thread;
	struct part *next;
};

struct vcpu {
	struct xtp_who who;
	struct xt_guest_thread *unknown;
	const struct xtp_node *node; /* or NULL */
	struct xt_thread_tracker turn;

	struct part *ended_stays;
	uint64_t waited; /* in this turn, since it last slept */
	uint64_t waited_and_slept;

	uint64_t stays_until;
	struct part *ended_turns;
	struct xt_guest_thread
		*woken; /* the first that followed the idle thread, among those; or NULL */
};

struct threads {
	struct xtp_map *vcpus;
	struct xtp_map *threads;
	struct xtp_map *ended_stays;
	struct xtp_map *ended_turns;
	struct xtp_map *holdings;
	struct xt_thread_sleeps sleeps;
	uint64_t switches;
	bool knows_wakers;
};

static void begin(struct xtp_run *run)
{
	struct threads *state = run->state;

	state->vcpus = run->api->new_map(run, sizeof(struct vcpu), XT_REPORT_MAX_VCPUS);
	state->threads = run->api->new_map(run, sizeof(struct xt_guest_thread), MAX_THREADS);
	state->ended_stays = run->api->new_map(run, sizeof(struct part), MAX_PARTS);
	state->ended_turns = run->api->new_map(run, sizeof(struct part), MAX_PARTS);
	state->holdings = run->api->new_map(run, sizeof(struct part), MAX_PARTS);
	xt_sleeps_begin(run, &state->sleeps);
}

static struct xt_guest_thread *find_thread(struct xtp_run *run, struct xtp_who who, uint64_t tid)
{
	struct threads *state = run->state;
	struct xt_guest_thread *thread = run->api->find(state->threads, xtp_domain_key(who), tid);

	if (thread) {
		thread->domain = (struct xtp_who){ who.host, who.domain };
		thread->tid = tid;
	}
	return thread;
}

static const struct xtp_node *find_first_node(const struct xtp_trace *trace, struct xtp_who who)
{
	const struct xtp_node *first = NULL;

	for (size_t i = 0; i < trace->node_count; i++) {
		const struct xtp_node *node = trace->nodes[i];

		if (xtp_domain_key(node->who) == xtp_domain_key(who) &&
		    node->whole_to > trace->from &&
		    (!first || node->whole_from < first->whole_from))
			first = node;
	}
	return first;
}

static struct vcpu *find_vcpu(struct xtp_run *run, struct xtp_who who)
{
	struct threads *state = run->state;
	struct vcpu *vcpu = run->api->find(state->vcpus, xtp_vcpu_key(who), 0);

	if (vcpu && !vcpu->unknown)
		*vcpu = (struct vcpu){
			who, find_thread(run, who, UNKNOWN_TID), find_first_node(run->trace, who),
			.turn.since = run->trace->from,
			.stays_until =
				xt_larger(run->trace->from, run->trace->hosts[who.host]->whole_from)
		};
	return vcpu && vcpu->unknown ? vcpu : NULL;
}

/* Returns false if there is no room for it. */
static bool add_part(struct xtp_run *run, struct xtp_map *map, const struct vcpu *vcpu,
		     struct part **list, struct part more)
{
	struct part *part = more.ticks ? run->api->find(map, xtp_vcpu_key(vcpu->who),
							more.thread ? more.thread->tid : more.cpu)
				       : NULL;

	if (part && part->ticks) {
		part->ticks += more.ticks;
	} else if (part) {
		*part = more;
		part->next = *list;
		*list = part;
	}
	return part;
}

static void hold(struct xtp_run *run, struct xt_guest_thread *thread, uint16_t cpu, uint64_t ticks)
{
	struct threads *state = run->state;
	struct part *holding =
		ticks ? run->api->find(state->holdings, xt_owned_key(thread->domain, cpu),
				       thread->tid)
		      : NULL;

	thread->running += ticks;
	if (holding)
		*holding = (struct part){ holding->ticks + ticks, cpu, thread };
}

static void charge(struct xtp_run *run, struct xt_guest_thread *thread, const struct xtp_stay *stay,
		   uint64_t ticks)
{
	if (stay->state == XTP_RUNNING)
		hold(run, thread, stay->cpu, ticks);
	else if (stay->state == XTP_RUNNABLE)
		thread->waited += ticks;
}

/* How much of the time from @from to @to is in the present turn, and can hide no switch. */
static uint64_t measure_in_turn(const struct vcpu *vcpu, uint64_t from, uint64_t to)
{
	if (!vcpu->node || vcpu->turn.open_gaps)
		return 0;
	from = xt_larger(xt_larger(from, vcpu->turn.since), vcpu->node->whole_from);
	return xt_larger(xt_smaller(to, vcpu->node->whole_to), from) - from;
}

/* @thread had the turn, and @next follows it. Each may be NULL. */
static void end_turn(struct xtp_run *run, struct vcpu *vcpu, uint64_t time,
		     struct xt_guest_thread *thread, struct xt_guest_thread *next)
{
	struct threads *state = run->state;
	struct xt_guest_thread *holder = thread ?: vcpu->unknown;
	struct xt_guest_thread *waiter = holder->tid ? holder : next ?: vcpu->unknown;

	for (; vcpu->ended_stays; vcpu->ended_stays = vcpu->ended_stays->next) {
		hold(run, holder, vcpu->ended_stays->cpu, vcpu->ended_stays->ticks);
		vcpu->ended_stays->ticks = 0;
	}
	/* If the vCPU woke up and slept again with no switch, only an interrupt waited. */
	holder->waited += vcpu->waited_and_slept;
	waiter->waited += vcpu->waited;
	vcpu->waited = 0;
	vcpu->waited_and_slept = 0;

	if (thread)
		add_part(run, state->ended_turns, vcpu, &vcpu->ended_turns,
			 (struct part){ measure_in_turn(vcpu, vcpu->stays_until, time),
					.thread = thread });
	if (!holder->tid && !vcpu->woken)
		vcpu->woken = next;
}

/* No switch ends the turn, so it is that of the thread that the last one named. */
static void cut_turn(struct xtp_run *run, struct vcpu *vcpu, uint64_t time)
{
	end_turn(run, vcpu, time,
		 vcpu->turn.knows_thread ? find_thread(run, vcpu->who, vcpu->turn.tid) : NULL,
		 NULL);
	xt_thread_tracker_forget(&vcpu->turn, time);
}

/* Returns how much of @stay the turns that have ended account for. */
static uint64_t charge_ended_turns(struct xtp_run *run, struct vcpu *vcpu,
				   const struct xtp_stay *stay)
{
	/* A stay that only a later record established may end among them. */
	bool has_all = stay->to >= vcpu->turn.since && stay->from <= vcpu->stays_until;
	uint64_t ticks = 0;

	for (; vcpu->ended_turns; vcpu->ended_turns = vcpu->ended_turns->next) {
		struct part *part = vcpu->ended_turns;
		bool is_waking = stay->state == XTP_RUNNABLE && !part->thread->tid && vcpu->woken;

		if (has_all) {
			charge(run, is_waking ? vcpu->woken : part->thread, stay, part->ticks);
			ticks += part->ticks;
		}
		part->ticks = 0;
	}
	vcpu->woken = NULL;
	return ticks;
}

static void on_stay(struct xtp_run *run, const struct xtp_stay *given)
{
	struct threads *state = run->state;
	struct vcpu *vcpu = run->trace->node_count && given->who.domain < XTP_IDLE
				    ? find_vcpu(run, given->who)
				    : NULL;
	struct xtp_stay stay = *given;

	if (!vcpu || stay.to == stay.from)
		return;
	if (run->trace->has_filter && !run->api->is_chosen(run, stay.who))
		stay.state = XTP_UNKNOWN;
	if (stay.to <= vcpu->stays_until) {
		charge(run, vcpu->unknown, &stay, stay.to - stay.from);
		return;
	}

	uint64_t named = charge_ended_turns(run, vcpu, &stay);
	uint64_t own = measure_in_turn(vcpu, xt_larger(stay.from, vcpu->stays_until), stay.to);
	if (stay.state == XTP_RUNNING &&
	    !add_part(run, state->ended_stays, vcpu, &vcpu->ended_stays,
		      (struct part){ own, stay.cpu }))
		own = 0;
	if (stay.state == XTP_RUNNABLE)
		vcpu->waited += own;
	if (stay.state == XTP_BLOCKED) {
		vcpu->waited_and_slept += vcpu->waited;
		vcpu->waited = 0;
	}
	charge(run, vcpu->unknown, &stay, stay.to - stay.from - named - own);
	vcpu->stays_until = stay.to;
}

static struct xt_guest_thread *name_thread(struct xtp_run *run, const struct xtp_event *event,
					   enum field tid, enum field comm)
{
	struct xt_guest_thread *thread =
		find_thread(run, event->running, (uint32_t)event->values[tid]);

	if (thread)
		snprintf(thread->comm, sizeof(thread->comm), "%s",
			 thread->tid ? run->api->label(run, comm) ?: "" : IDLE_NAME);
	return thread;
}

static void on_switch(struct xtp_run *run, const struct xtp_event *event)
{
	struct threads *state = run->state;
	struct vcpu *vcpu = event->node && xt_has_field(event, FIELD_PREV_TID) &&
					    xt_has_field(event, FIELD_NEXT_TID)
				    ? find_vcpu(run, event->running)
				    : NULL;
	if (!vcpu)
		return;

	struct xt_guest_thread *prev = name_thread(run, event, FIELD_PREV_TID, FIELD_PREV_COMM);
	struct xt_guest_thread *next = name_thread(run, event, FIELD_NEXT_TID, FIELD_NEXT_COMM);
	if (prev && xt_has_field(event, FIELD_PID))
		prev->pid = xtp_number(event->values[FIELD_PID]);
	state->switches++;
	if (vcpu->node != event->node)
		cut_turn(run, vcpu, event->time);
	vcpu->node = event->node;
	if (!xt_thread_tracker_confirms(&vcpu->turn, event->values[FIELD_PREV_TID]))
		xt_sleeps_interrupt(&state->sleeps, event->node, 0);
	xt_sleeps_switch(run, &state->sleeps, event, prev, event->values[FIELD_PREV_STATE], next);
	end_turn(run, vcpu, event->time,
		 xt_thread_tracker_confirms(&vcpu->turn, event->values[FIELD_PREV_TID]) ? prev
											: NULL,
		 vcpu->turn.open_gaps ? NULL : next);
	xt_thread_tracker_switch(&vcpu->turn, event->time, event->values[FIELD_NEXT_TID]);
}

/* An interrupt borrows whichever thread it finds, so only the flags tell that a thread did it. */
static enum xt_waker classify_waker(const struct xtp_event *event)
{
	uint64_t flags = event->values[FIELD_FLAGS];

	if (!xt_has_field(event, FIELD_FLAGS))
		return XT_WAKER_UNKNOWN;
	if (flags & (FLAG_HARDIRQ | FLAG_NMI))
		return XT_WAKER_INTERRUPT;
	if (flags & FLAG_SOFTIRQ)
		return XT_WAKER_SOFTIRQ;
	return event->values[FIELD_WAKER_TID] ? XT_WAKER_THREAD : XT_WAKER_UNKNOWN;
}

static void on_waking(struct xtp_run *run, const struct xtp_event *event)
{
	struct threads *state = run->state;
	enum xt_waker kind = classify_waker(event);

	if (!event->node || !xt_has_field(event, FIELD_WOKEN_TID))
		return;
	state->knows_wakers |= kind != XT_WAKER_UNKNOWN;

	struct xt_guest_thread *waker =
		kind == XT_WAKER_THREAD
			? find_thread(run, event->running, (uint32_t)event->values[FIELD_WAKER_TID])
			: NULL;
	/* A switch has the kernel's own name for a thread, and this only the agent's. */
	if (waker && !*waker->comm)
		name_thread(run, event, FIELD_WAKER_TID, FIELD_WAKER_COMM);
	if (waker && xt_has_field(event, FIELD_PID))
		waker->pid = xtp_number(event->values[FIELD_PID]);
	xt_sleeps_wake(run, &state->sleeps, event,
		       find_thread(run, event->running, (uint32_t)event->values[FIELD_WOKEN_TID]),
		       kind, waker);
}

static void on_event(struct xtp_run *run, const struct xtp_event *event)
{
	if (event->want == WANT_SWITCH)
		on_switch(run, event);
	else
		on_waking(run, event);
}

/* A gap in all of a node's vCPUs comes with one in each that had any event. */
static void on_gap(struct xtp_run *run, const struct xtp_node *node, uint16_t number, uint64_t time,
		   bool begins)
{
	struct threads *state = run->state;
	struct vcpu *vcpu = number == XTP_ALL_VCPUS
				    ? NULL
				    : find_vcpu(run, (struct xtp_who){ node->who.host,
								       node->who.domain, number });

	xt_sleeps_interrupt(&state->sleeps, node, begins ? 1 : -1);
	if (!vcpu)
		return;
	cut_turn(run, vcpu, time);
	xt_thread_tracker_gap(&vcpu->turn, time, begins);
}

static const struct xtp_column threads_columns[] = {
	{ "domain", XTP_DOMAIN, XTP_KEY },
	{ "pid", XTP_ID, 0 },
	{ "tid", XTP_ID, XTP_KEY },
	{ "comm", XTP_TEXT, 0 },
	{ "running", XTP_DURATION, XTP_RANKS },
	{ "waited", XTP_DURATION, 0 },
	{ "waited_share", XTP_SHARE, XTP_COMPARED },
	{ "slept", XTP_DURATION, 0 },
	{ "held_up", XTP_DURATION, 0 },
	{ 0 },
};

static const struct xtp_column cpus_columns[] = {
	{ "cpu", XTP_ID, XTP_KEY },
	{ "domain", XTP_DOMAIN, XTP_KEY },
	{ "tid", XTP_ID, XTP_KEY },
	{ "comm", XTP_TEXT, 0 },
	{ "running", XTP_DURATION, XTP_RANKS },
	{ "share", XTP_SHARE, XTP_COMPARED },
	{ 0 },
};

static struct xtp_cell tid_cell(const struct xt_guest_thread *thread)
{
	return xt_number_if(thread->tid != UNKNOWN_TID, thread->tid);
}

static struct xtp_cell comm_cell(const struct xt_guest_thread *thread)
{
	return xtp_text(thread->tid != UNKNOWN_TID ? thread->comm : NULL);
}

static void report_threads(struct xtp_run *run)
{
	struct threads *state = run->state;
	struct xtp_table *table =
		xt_add_table(run, "threads", "Threads", XTP_ROWS, threads_columns);
	struct xt_guest_thread *thread;

	for (size_t i = 0; (thread = run->api->entry(state->threads, i, NULL)); i++) {
		bool can_sleep = thread->tid && thread->tid != UNKNOWN_TID;

		xt_sleeps_finish(run, &state->sleeps, thread);
		if (thread->running || thread->waited || thread->slept || thread->held_up)
			XT_ADD_ROW(run, table, xtp_domain(thread->domain), thread->pid,
				   tid_cell(thread), comm_cell(thread), xtp_number(thread->running),
				   xtp_number(thread->waited),
				   xt_ratio(thread->waited, thread->waited + thread->running),
				   xt_number_if(can_sleep, thread->slept),
				   xt_number_if(can_sleep && state->knows_wakers, thread->held_up));
	}
}

static void report_cpus(struct xtp_run *run)
{
	const struct threads *state = run->state;
	struct xtp_table *table =
		xt_add_table(run, "cpus", "Who held each CPU", XTP_ROWS, cpus_columns);
	const struct part *holding;

	for (size_t i = 0; (holding = run->api->entry(state->holdings, i, NULL)); i++) {
		const struct xt_guest_thread *thread = holding->thread;

		XT_ADD_ROW(
			run, table, xt_number_if(holding->cpu != XTP_NO_CPU, holding->cpu),
			xtp_domain(thread->domain), tid_cell(thread), comm_cell(thread),
			xtp_number(holding->ticks),
			xt_ratio(holding->ticks, xtp_host_ticks(run->trace, thread->domain.host)));
	}
}

static void report(struct xtp_run *run)
{
	const struct threads *state = run->state;
	struct vcpu *vcpu;

	for (size_t i = 0; (vcpu = run->api->entry(state->vcpus, i, NULL)); i++) {
		if (vcpu->unknown)
			cut_turn(run, vcpu, vcpu->stays_until);
	}
	report_threads(run);
	report_cpus(run);
	xt_sleeps_report(run, &state->sleeps);
	if (!run->is_shown)
		return;
	if (!state->switches)
		run->api->note(
			run, "no-threads",
			"no node tells of its threads' switches in the range; record them with `xentrail record --on NODE --threads`");
	else
		xt_expect_class(run, "sched.min", "thread on a CPU");
}

const struct xtp_plugin xt_report_threads = {
	XT_REPORT("threads", struct threads),
	.summary = "which threads of guests held each CPU, waited for one, or slept",
	.wants =
		(const struct xtp_want[]){
			[WANT_SWITCH] = { "tracepoint.sched.sched_switch",
					  { "pid", "prev_comm", "prev_pid", "next_comm", "next_pid",
					    "prev_state" } },
			[WANT_WAKING] = { "tracepoint.sched.sched_waking",
					  { "pid", "comm", "tid", "arg_pid", "common_flags" } },
			{ 0 },
		},
	.begin = begin,
	.event = on_event,
	.stay = on_stay,
	.report = report,
	.node_gap = on_gap,
	.keeps_to_xen = true,
};
