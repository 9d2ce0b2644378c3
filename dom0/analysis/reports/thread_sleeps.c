/*
 * How long each thread of a guest slept, in which state, and who woke it
 *
 * A sleep runs from the switch that takes a thread off its vCPU to its sched_waking. Any vCPU can
 * log the latter, so a loss on one makes every open sleep of the node unknown. Each loss begins a
 * new epoch, and a thread's status from an earlier one is forgotten when it is next seen.
 */
#include "dom0/analysis/reports/threads.h"

#define AGENT_PREFIX "xentrail-"

enum {
	MAX_SUMS = 1024 * 1024,
	/* Linux's prev_state from 4.14 on. The first four bits have always been the same. */
	STATE_INTERRUPTIBLE = 0x01,
	STATE_UNINTERRUPTIBLE = 0x02,
	STATE_STOPPED = 0x04,
	STATE_TRACED = 0x08,
	STATE_PARKED = 0x40,
	STATE_IDLE = 0x80,
};

struct xt_sleep_node {
	const struct xtp_node *node;
	uint64_t epoch;
	uint32_t open_gaps;
	bool has_wakings;
};

struct sum {
	const struct xt_guest_thread *thread;
	const struct xt_guest_thread *waker; /* or NULL */
	enum xt_waker kind;
	uint8_t state;
	struct xt_durations sleeps;
};

/* NULL for a thread that was preempted or has exited. */
static const char *name_state(uint64_t state)
{
	switch (state) {
	case STATE_INTERRUPTIBLE:
		return "interruptible";
	case STATE_UNINTERRUPTIBLE:
		return "uninterruptible";
	case STATE_STOPPED:
		return "stopped";
	case STATE_TRACED:
		return "traced";
	case STATE_PARKED:
		return "parked";
	case STATE_IDLE:
		return "idle";
	default:
		return NULL;
	}
}

void xt_sleeps_begin(struct xtp_run *run, struct xt_thread_sleeps *sleeps)
{
	sleeps->nodes =
		run->api->allocate(run, (run->trace->node_count + 1) * sizeof(*sleeps->nodes));
	sleeps->sums = run->api->new_map(run, sizeof(struct sum), MAX_SUMS);
	for (size_t i = 0; sleeps->nodes && i < run->trace->node_count; i++)
		sleeps->nodes[i].node = run->trace->nodes[i];
}

void xt_sleeps_interrupt(struct xt_thread_sleeps *sleeps, const struct xtp_node *node,
			 int more_gaps)
{
	struct xt_sleep_node *own = sleeps->nodes ? &sleeps->nodes[node->place] : NULL;

	if (!own)
		return;
	own->epoch++;
	if (more_gaps > 0 || own->open_gaps)
		own->open_gaps += more_gaps;
}

/* NULL for the idle thread, and wherever the node's events may be missing. */
static struct xt_thread_status *find_status(const struct xt_thread_sleeps *sleeps,
					    const struct xtp_event *event,
					    struct xt_guest_thread *thread)
{
	const struct xt_sleep_node *node =
		sleeps->nodes ? &sleeps->nodes[event->node->place] : NULL;

	if (!node || !thread || !thread->tid || node->open_gaps ||
	    event->time < event->node->whole_from || event->time > event->node->whole_to)
		return NULL;
	if (thread->status.node != node || thread->status.epoch != node->epoch)
		thread->status = (struct xt_thread_status){ node, node->epoch };
	return &thread->status;
}

static void end_sleep(struct xtp_run *run, struct xt_thread_sleeps *sleeps,
		      struct xt_guest_thread *thread, uint64_t time, enum xt_waker kind,
		      const struct xt_guest_thread *waker)
{
	uint8_t state = thread->status.sleep_state;
	uint64_t ticks = xt_excess(time, thread->status.asleep_since);
	struct sum *sum = run->api->find(sleeps->sums, xt_owned_key(thread->domain, thread->tid),
					 (waker ? waker->tid << 16 : 0) | kind << 8 | state);

	thread->slept += ticks;
	if (!sum)
		return;
	*sum = (struct sum){ thread, waker, kind, state, sum->sleeps };
	xt_durations_add(run, &sum->sleeps, ticks);
}

static void begin_work(struct xt_thread_status *status, uint64_t time)
{
	status->sleep_state = 0;
	if (!status->is_working)
		status->working_since = time;
	status->is_working = true;
}

void xt_sleeps_switch(struct xtp_run *run, struct xt_thread_sleeps *sleeps,
		      const struct xtp_event *event, struct xt_guest_thread *prev,
		      uint64_t prev_state, struct xt_guest_thread *next)
{
	struct xt_thread_status *status = find_status(sleeps, event, prev);

	if (status) {
		bool is_asleep = name_state(prev_state);

		status->sleep_state = is_asleep && event->is_chosen ? prev_state : 0;
		status->asleep_since = event->time;
		/* The low byte is 0 for a thread that was preempted. */
		status->is_working &= !(uint8_t)prev_state || prev_state == STATE_UNINTERRUPTIBLE;
	}

	status = find_status(sleeps, event, next);
	if (!status)
		return;
	/* Another vCPU can wake a thread just before the switch that would put it to sleep. */
	if (status->sleep_state && !status->was_woken_awake)
		end_sleep(run, sleeps, next, event->time, XT_WAKER_UNKNOWN, NULL);
	status->was_woken_awake = false;
	begin_work(status, event->time);
}

/*
 * A sleep that signals can end is also how a thread waits for work, so it counts only within one
 * process, where it may be for a lock. The agent's own waits are only the recording's.
 */
static bool may_hold_up(const struct xt_guest_thread *waker, const struct xt_guest_thread *woken)
{
	if (strncmp(woken->comm, AGENT_PREFIX, strlen(AGENT_PREFIX)) == 0)
		return false;
	return woken->status.sleep_state == STATE_UNINTERRUPTIBLE ||
	       (woken->status.sleep_state == STATE_INTERRUPTIBLE && waker->pid.is_known &&
		woken->pid.is_known && waker->pid.number == woken->pid.number);
}

void xt_sleeps_wake(struct xtp_run *run, struct xt_thread_sleeps *sleeps,
		    const struct xtp_event *event, struct xt_guest_thread *woken,
		    enum xt_waker kind, struct xt_guest_thread *waker)
{
	struct xt_thread_status *status = find_status(sleeps, event, woken);
	const struct xt_thread_status *wakers = find_status(sleeps, event, waker);

	if (!status)
		return;
	sleeps->nodes[event->node->place].has_wakings = true;
	status->was_woken_awake = !status->sleep_state;
	if (status->sleep_state) {
		if (wakers && wakers->is_working && may_hold_up(waker, woken))
			waker->held_up += xt_excess(event->time, xt_larger(status->asleep_since,
									   wakers->working_since));
		end_sleep(run, sleeps, woken, event->time, kind, waker);
	}
	begin_work(status, event->time);
}

void xt_sleeps_finish(struct xtp_run *run, struct xt_thread_sleeps *sleeps,
		      struct xt_guest_thread *thread)
{
	const struct xt_thread_status *status = &thread->status;
	const struct xt_sleep_node *node = status->node;

	/* Without wakings the switches may be a filtered probe's, which hides a thread's return. */
	if (status->sleep_state && !status->was_woken_awake && node->epoch == status->epoch &&
	    node->has_wakings)
		end_sleep(run, sleeps, thread, xt_smaller(run->trace->to, node->node->whole_to),
			  XT_WAKER_UNKNOWN, NULL);
}

static const struct xtp_column columns[] = {
	{ "domain", XTP_DOMAIN, XTP_KEY },
	{ "tid", XTP_ID, XTP_KEY },
	{ "comm", XTP_TEXT, 0 },
	{ "state", XTP_TEXT, XTP_KEY },
	{ "woken_by", XTP_TEXT, XTP_KEY },
	{ "waker_tid", XTP_ID, XTP_KEY },
	{ "waker_comm", XTP_TEXT, 0 },
	{ "count", XTP_COUNT, 0 },
	{ "slept", XTP_DURATION, XTP_RANKS },
	{ "max", XTP_DURATION, 0 },
	{ 0 },
};

void xt_sleeps_report(struct xtp_run *run, const struct xt_thread_sleeps *sleeps)
{
	static const char *const kinds[] = {
		[XT_WAKER_THREAD] = "thread",
		[XT_WAKER_INTERRUPT] = "interrupt",
		[XT_WAKER_SOFTIRQ] = "softirq",
	};
	struct xtp_table *table =
		xt_add_table(run, "sleeps", "Sleeps, and who ended them", XTP_ROWS, columns);
	const struct sum *sum;

	for (size_t i = 0; (sum = run->api->entry(sleeps->sums, i, NULL)); i++) {
		const struct xt_guest_thread *waker = sum->waker;

		XT_ADD_ROW(run, table, xtp_domain(sum->thread->domain),
			   xtp_number(sum->thread->tid), xtp_text(sum->thread->comm),
			   xtp_text(name_state(sum->state)), xtp_text(kinds[sum->kind]),
			   xt_number_if(waker, waker ? waker->tid : 0),
			   xtp_text(waker ? waker->comm : NULL), xtp_number(sum->sleeps.count),
			   xt_sum_cell(&sum->sleeps), xt_max_cell(&sum->sleeps));
	}
}
