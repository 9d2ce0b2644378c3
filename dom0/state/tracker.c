#include "dom0/state/tracker.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>

#include "dom0/state/statedump.h"
#include "formats/base/buffer.h"

/* Places in the array of vCPUs count from 1, so that 0 can mean none. */
typedef uint32_t place;

struct vcpu {
	struct xt_vcpu_id who;
	enum xt_runstate state;
	enum xt_runstate before;
	uint64_t since_time;
	uint32_t cpu; /* while it runs */
	bool has_unrecorded_changes;
	bool doubts_first_wait;
	bool has_been_named; /* by a record */
	enum xt_runstate first_state;
	bool is_exposed;
	place next_exposed;
	const struct xt_domain_absence *absence; /* its domain's first that may still matter */
};

struct cpu {
	place running;
	uint32_t open_gaps;
	uint64_t gap_end_time;
};

struct xt_tracker {
	struct xt_coverage coverage;
	xt_interval_handler *deliver;
	xt_interval_handler *enter; /* or NULL */
	void *context;
	const struct xt_event *ending; /* the change of state that is being followed; or NULL */
	struct xt_state_stats stats;
	bool oom;
	bool has_seen_runstates;

	struct vcpu *vcpus;
	size_t count;

	/* The vCPUs that a gap on any CPU makes unknown, so that it need not visit the rest. */
	place first_exposed;
	size_t open_gaps;
	uint64_t gap_end_time;
	struct cpu cpus[XT_MAX_CPUS];
	struct xt_vcpu_table vcpu_table;
};

struct xt_tracker *xt_tracker_create(const struct xt_coverage *coverage,
				     xt_interval_handler *deliver, void *context)
{
	struct xt_tracker *tracker = calloc(1, sizeof(*tracker));
	if (!tracker)
		return NULL;

	tracker->coverage = *coverage;
	tracker->deliver = deliver;
	tracker->context = context;
	tracker->open_gaps = coverage->lacks_cpus;
	tracker->gap_end_time = coverage->whole_from_time;
	for (size_t cpu = 0; cpu < XT_MAX_CPUS; cpu++)
		tracker->cpus[cpu].gap_end_time = coverage->whole_from_time;
	return tracker;
}

void xt_tracker_destroy(struct xt_tracker *tracker)
{
	if (!tracker)
		return;
	xt_vcpu_table_release(&tracker->vcpu_table);
	free(tracker->vcpus);
	free(tracker);
}

static struct vcpu *vcpu_at(struct xt_tracker *tracker, place at)
{
	return &tracker->vcpus[at - 1];
}

static place place_of(const struct xt_tracker *tracker, const struct vcpu *vcpu)
{
	return vcpu - tracker->vcpus + 1;
}

static const struct xt_domain_absence *find_first_absence(const struct xt_coverage *coverage,
							  uint16_t domain)
{
	size_t low = 0;

	for (size_t high = coverage->absence_count; low < high;) {
		size_t middle = (low + high) / 2;

		if (coverage->absences[middle].domain < domain)
			low = middle + 1;
		else
			high = middle;
	}
	return low < coverage->absence_count && coverage->absences[low].domain == domain
		       ? &coverage->absences[low]
		       : NULL;
}

static const struct xt_domain_absence *find_next_absence(const struct xt_coverage *coverage,
							 const struct xt_domain_absence *absence)
{
	return absence + 1 < coverage->absences + coverage->absence_count &&
			       absence[1].domain == absence->domain
		       ? absence + 1
		       : NULL;
}

/* The result, which may be NULL, is valid until the next call. */
static struct vcpu *find_or_add(struct xt_tracker *tracker, struct xt_vcpu_id who)
{
	place at = tracker->oom ? 0 : xt_vcpu_table_enter(&tracker->vcpu_table, who, &tracker->oom);

	if (at <= tracker->count) {
		tracker->stats.impossible_vcpus += !at;
		return at ? vcpu_at(tracker, at) : NULL;
	}

	struct vcpu *vcpu = xt_array_grow(&tracker->vcpus, tracker->count, sizeof(*vcpu));
	tracker->oom = !vcpu;
	if (vcpu) {
		*vcpu = (struct vcpu){ .who = who,
				       .state = XT_RUNSTATE_UNKNOWN,
				       .before = XT_RUNSTATE_UNKNOWN,
				       .first_state = XT_RUNSTATE_UNKNOWN,
				       .absence =
					       find_first_absence(&tracker->coverage, who.domain) };
		tracker->count++;
	}
	return vcpu;
}

void xt_tracker_expect(struct xt_tracker *tracker, const struct xt_initial_state *initial_state)
{
	struct vcpu *vcpu = find_or_add(tracker, initial_state->who);

	if (!vcpu)
		return;
	vcpu->has_unrecorded_changes |= initial_state->changes_unrecorded;
	vcpu->doubts_first_wait |= initial_state->doubts_first_wait;
	if (initial_state->first_state == XT_RUNNING &&
	    xt_cpuset_has(&tracker->coverage.unseen_cpus, initial_state->first_cpu))
		return;
	if (vcpu->first_state == XT_RUNSTATE_UNKNOWN && !vcpu->doubts_first_wait) {
		vcpu->first_state = initial_state->first_state;
		vcpu->cpu = initial_state->first_cpu;
	}
}

static void announce(struct xt_tracker *tracker, const struct vcpu *vcpu)
{
	if (!tracker->enter)
		return;

	uint64_t time = xt_max(vcpu->since_time, tracker->coverage.start_time);
	tracker->enter(tracker->context,
		       &(struct xt_interval){ vcpu->who, vcpu - tracker->vcpus, vcpu->state, time,
					      time, vcpu->since_time, vcpu->before,
					      XT_RUNSTATE_UNKNOWN,
					      vcpu->state == XT_RUNNING ? vcpu->cpu : XT_NO_CPU,
					      XT_NO_CPU, XT_NOBODY, tracker->coverage.host });
}

void xt_tracker_notify_entries(struct xt_tracker *tracker, xt_interval_handler *enter)
{
	tracker->enter = enter;
}

void xt_tracker_repeat_entries(struct xt_tracker *tracker)
{
	for (size_t i = 0; i < tracker->count; i++)
		announce(tracker, &tracker->vcpus[i]);
}

/* Deliver the front of @rest up to @time, which no record ends, as a piece of @state. */
static void deliver_front(struct xt_tracker *tracker, struct xt_interval *rest, uint64_t time,
			  enum xt_runstate state, bool is_absent)
{
	struct xt_interval front = *rest;

	front.state = state;
	front.is_absent = is_absent;
	front.to_time = time;
	front.after = XT_RUNSTATE_UNKNOWN;
	front.cpu = front.ending_cpu = XT_NO_CPU;
	front.ended_by = XT_NOBODY;
	if (time > front.from_time)
		tracker->deliver(tracker->context, &front);
	rest->from_time = xt_max(rest->from_time, time);
	rest->began_time = time;
	rest->before = XT_RUNSTATE_UNKNOWN;
}

/* Cut its domain's absences out of @interval, and deliver all but the last piece. */
static void cut_absences(struct xt_tracker *tracker, struct vcpu *vcpu,
			 struct xt_interval *interval)
{
	const struct xt_coverage *coverage = &tracker->coverage;

	while (vcpu->absence && vcpu->absence->to_time <= interval->began_time)
		vcpu->absence = find_next_absence(coverage, vcpu->absence);
	for (const struct xt_domain_absence *absence = vcpu->absence; absence;
	     absence = find_next_absence(coverage, absence)) {
		/* A record of the vCPU outweighs the lack of one of its domain's creation. */
		bool is_disproved = (interval->before != XT_RUNSTATE_UNKNOWN &&
				     absence->from_time < interval->began_time) ||
				    (interval->after != XT_RUNSTATE_UNKNOWN &&
				     absence->to_time > interval->to_time);

		if (absence->from_time > interval->to_time)
			break;
		if (is_disproved)
			continue;
		interval->borders_absence |= absence->is_certain;
		if (absence->from_time > interval->began_time)
			deliver_front(tracker, interval, absence->from_time, interval->state,
				      false);
		if (absence->to_time >= interval->to_time) {
			interval->state = XT_RUNSTATE_UNKNOWN;
			interval->is_absent = absence->is_certain;
			break;
		}
		deliver_front(tracker, interval, absence->to_time, XT_RUNSTATE_UNKNOWN,
			      absence->is_certain);
	}
}

/* Deliver @vcpu's time up to @time as one of @state. A record on @cpu may have ended it. */
static void deliver_interval(struct xt_tracker *tracker, struct vcpu *vcpu, enum xt_runstate state,
			     uint64_t time, enum xt_runstate after, uint16_t cpu)
{
	struct xt_interval interval = {
		.who = vcpu->who,
		.index = vcpu - tracker->vcpus,
		.state = state,
		.from_time = xt_max(vcpu->since_time, tracker->coverage.start_time),
		.to_time = time,
		.began_time = vcpu->since_time,
		.before = vcpu->before,
		.after = after,
		.cpu = state == XT_RUNNING || after == XT_RUNNING ? cpu : XT_NO_CPU,
		.ending_cpu = XT_NO_CPU,
		.ended_by = XT_NOBODY,
		.host = tracker->coverage.host,
	};

	if (state == XT_RUNNING && vcpu->state == XT_RUNNING)
		interval.cpu = vcpu->cpu;
	tracker->stats.knows_any_state |= state != XT_RUNSTATE_UNKNOWN;
	if (time < tracker->coverage.start_time)
		return;
	if (tracker->ending && after != XT_RUNSTATE_UNKNOWN) {
		interval.ending_cpu = tracker->ending->cpu;
		interval.ended_by = tracker->ending->running;
	}
	if (vcpu->absence && state > XT_RUNNABLE)
		cut_absences(tracker, vcpu, &interval);
	tracker->deliver(tracker->context, &interval);
}

/* End @vcpu's interval at @time as one of @ending, and begin one of @next. */
static void cut(struct xt_tracker *tracker, struct vcpu *vcpu, enum xt_runstate ending,
		uint64_t time, enum xt_runstate next, uint16_t cpu)
{
	time = xt_max(xt_min(time, tracker->coverage.end_time), vcpu->since_time);
	deliver_interval(tracker, vcpu, ending, time, next, cpu);
	vcpu->before = XT_RUNSTATE_UNKNOWN;
	vcpu->has_been_named |= cpu != XT_NO_CPU;
	if (vcpu->state == XT_RUNNING &&
	    tracker->cpus[vcpu->cpu].running == place_of(tracker, vcpu))
		tracker->cpus[vcpu->cpu].running = 0;
	vcpu->state = next;
	vcpu->since_time = time;
}

static void make_unknown(struct xt_tracker *tracker, struct vcpu *vcpu, uint64_t time)
{
	cut(tracker, vcpu, vcpu->state, time, XT_RUNSTATE_UNKNOWN, XT_NO_CPU);
	announce(tracker, vcpu);
}

/* Up to when the state of @vcpu is known, if no more of its records come after @time. */
static uint64_t bound_wake(const struct xt_coverage *coverage, const struct vcpu *vcpu,
			   uint64_t time)
{
	bool was_woken = vcpu->state == XT_RUNNABLE && vcpu->before != XT_RUNNING;

	return was_woken && coverage->last_time ? xt_min(coverage->open_wakes_time, time) : time;
}

static void begin_gap(struct xt_tracker *tracker, const struct xt_event *event)
{
	place running = tracker->cpus[event->cpu].running;

	tracker->open_gaps++;
	tracker->cpus[event->cpu].open_gaps++;
	if (running)
		make_unknown(tracker, vcpu_at(tracker, running), event->time);
	while (tracker->first_exposed) {
		struct vcpu *vcpu = vcpu_at(tracker, tracker->first_exposed);

		tracker->first_exposed = vcpu->next_exposed;
		vcpu->is_exposed = false;
		if (vcpu->state != XT_RUNNING && vcpu->state != XT_RUNSTATE_UNKNOWN)
			make_unknown(tracker, vcpu,
				     bound_wake(&tracker->coverage, vcpu, event->time));
	}
}

static void put_on_cpu(struct xt_tracker *tracker, struct vcpu *vcpu, const struct xt_event *event)
{
	struct cpu *cpu = &tracker->cpus[event->cpu];

	/*
	 * The previous vCPU may have left without a record: in the middle of a switch, a LOST
	 * record still names it.
	 */
	if (cpu->running && cpu->running != place_of(tracker, vcpu))
		make_unknown(tracker, vcpu_at(tracker, cpu->running), event->time);
	vcpu->cpu = event->cpu;
	/* A gap can have records in it, as when another program has changed the event mask. */
	if (cpu->open_gaps)
		vcpu->state = XT_RUNSTATE_UNKNOWN;
	else
		cpu->running = place_of(tracker, vcpu);
	announce(tracker, vcpu);
}

static void end_gap(struct xt_tracker *tracker, const struct xt_event *event)
{
	struct xt_loss loss;

	tracker->open_gaps--;
	tracker->cpus[event->cpu].open_gaps--;
	tracker->gap_end_time = xt_max(tracker->gap_end_time, event->time);
	tracker->cpus[event->cpu].gap_end_time = event->time;
	/* A LOST record names the running vCPU, but only a runstate record shows it leave. */
	if (!tracker->has_seen_runstates || !xt_loss_decode(event->record, &loss) ||
	    loss.running.domain == XT_DOMAIN_UNKNOWN)
		return;

	struct vcpu *vcpu = find_or_add(tracker, loss.running);
	if (vcpu) {
		cut(tracker, vcpu, vcpu->state, event->time, XT_RUNNING, event->cpu);
		put_on_cpu(tracker, vcpu, event);
	}
}

/* Since when a vCPU of unknown state has surely been in the state that @event ends. */
static uint64_t find_known_since(const struct xt_tracker *tracker, const struct xt_event *event,
				 enum xt_runstate state)
{
	const struct cpu *cpu = &tracker->cpus[event->cpu];

	if (state == XT_RUNNING)
		return cpu->running || cpu->open_gaps ? event->time
						      : xt_min(cpu->gap_end_time, event->time);
	return tracker->open_gaps ? event->time : xt_min(tracker->gap_end_time, event->time);
}

static void expose(struct xt_tracker *tracker, struct vcpu *vcpu)
{
	const struct xt_coverage *coverage = &tracker->coverage;

	if (tracker->open_gaps ||
	    (coverage->lacks_beginning && vcpu->since_time < coverage->whole_from_time)) {
		vcpu->state = XT_RUNSTATE_UNKNOWN;
	} else if (!vcpu->is_exposed) {
		vcpu->is_exposed = true;
		vcpu->next_exposed = tracker->first_exposed;
		tracker->first_exposed = place_of(tracker, vcpu);
	}
	announce(tracker, vcpu);
}

/* @event finds @vcpu in @state. Returns what its interval up to then is known to have been. */
static enum xt_runstate catch_up(struct xt_tracker *tracker, struct vcpu *vcpu,
				 const struct xt_event *event, enum xt_runstate state)
{
	if (vcpu->state == state)
		return state;
	/* A change that went unrecorded before every CPU had begun is no surprise. */
	if (vcpu->state == XT_RUNSTATE_UNKNOWN ||
	    vcpu->since_time < tracker->coverage.whole_from_time) {
		cut(tracker, vcpu, XT_RUNSTATE_UNKNOWN, find_known_since(tracker, event, state),
		    XT_RUNSTATE_UNKNOWN, XT_NO_CPU);
		return state;
	}

	/*
	 * A replay that began at a checkpoint skips records before its range, so a mismatch there
	 * proves nothing.
	 */
	bool is_surprise = event->time >= tracker->coverage.start_time;
	vcpu->has_unrecorded_changes |= is_surprise;
	tracker->stats.unrecorded_changes += is_surprise;
	return XT_RUNSTATE_UNKNOWN;
}

static void change_state(struct xt_tracker *tracker, const struct xt_event *event,
			 const struct xt_transition *transition)
{
	struct vcpu *vcpu = find_or_add(tracker, transition->who);
	enum xt_runstate ending = transition->from;

	tracker->has_seen_runstates = true;
	if (!vcpu)
		return;
	ending = vcpu->doubts_first_wait && vcpu->state == XT_RUNSTATE_UNKNOWN
			 ? XT_RUNSTATE_UNKNOWN
			 : catch_up(tracker, vcpu, event, ending);
	vcpu->doubts_first_wait = false;
	tracker->ending = event;
	cut(tracker, vcpu, ending, event->time, transition->to, event->cpu);
	tracker->ending = NULL;
	vcpu->before = transition->from;
	if (transition->to == XT_RUNNING)
		put_on_cpu(tracker, vcpu, event);
	else
		expose(tracker, vcpu);
}

/* A switch does not say what becomes of the vCPU that leaves, or what the next one was doing. */
static void follow_switch(struct xt_tracker *tracker, const struct xt_event *event,
			  const struct xt_context_switch *context_switch)
{
	struct vcpu *vcpu = xt_is_somebody(context_switch->before)
				    ? find_or_add(tracker, context_switch->before)
				    : NULL;

	tracker->has_seen_runstates = true;
	if (vcpu) {
		cut(tracker, vcpu, catch_up(tracker, vcpu, event, XT_RUNNING), event->time,
		    XT_RUNSTATE_UNKNOWN, event->cpu);
		vcpu->before = XT_RUNNING;
		announce(tracker, vcpu);
	}
	vcpu = xt_is_somebody(context_switch->after) ? find_or_add(tracker, context_switch->after)
						     : NULL;
	if (!vcpu)
		return;
	cut(tracker, vcpu, XT_RUNSTATE_UNKNOWN, event->time, XT_RUNNING, event->cpu);
	vcpu->before = XT_RUNNABLE;
	put_on_cpu(tracker, vcpu, event);
}

/* Whether a record would show that the vCPU which runs on @cpu at @event has left it. */
static bool is_traced(const struct xt_tracker *tracker, const struct xt_event *event, uint16_t cpu)
{
	const struct xt_coverage *coverage = &tracker->coverage;

	return cpu == event->cpu ||
	       (!tracker->cpus[cpu].open_gaps && !xt_cpuset_has(&coverage->unseen_cpus, cpu) &&
		!(coverage->lacks_beginning && event->time < coverage->whole_from_time));
}

static void take_statedump(struct xt_tracker *tracker, const struct xt_event *event,
			   const struct xt_statedump *statedump)
{
	struct vcpu *vcpu = find_or_add(tracker, statedump->who);
	struct xt_event there = *event;

	if (!vcpu || tracker->coverage.lacks_changes)
		return;
	tracker->has_seen_runstates = true;
	vcpu->has_been_named = true;
	if (vcpu->state == statedump->state)
		return;

	bool runs = statedump->state == XT_RUNNING;
	bool is_hidden = runs && !is_traced(tracker, event, statedump->cpu);
	if (is_hidden && vcpu->state == XT_RUNSTATE_UNKNOWN)
		return;
	there.cpu = statedump->cpu;
	if (catch_up(tracker, vcpu, &there, statedump->state) == XT_RUNSTATE_UNKNOWN || is_hidden)
		cut(tracker, vcpu, XT_RUNSTATE_UNKNOWN, event->time, XT_RUNSTATE_UNKNOWN,
		    XT_NO_CPU);
	if (is_hidden)
		return;
	vcpu->state = statedump->state;
	if (runs)
		put_on_cpu(tracker, vcpu, &there);
	else
		expose(tracker, vcpu);
}

void xt_tracker_follow(void *context, const struct xt_event *event)
{
	const struct xt_tracker *tracker = context;
	struct xt_transition transition;
	struct xt_statedump statedump;
	struct xt_context_switch context_switch;

	if (event->ctf)
		return;
	assert(event->cpu < XT_MAX_CPUS);
	if (event->kind == XT_EVENT_BEGINS_GAP)
		begin_gap(context, event);
	else if (event->kind == XT_EVENT_ENDS_GAP)
		end_gap(context, event);
	else if (event->kind == XT_EVENT_IS_RECORD &&
		 xt_transition_decode(event->record, &transition))
		change_state(context, event, &transition);
	else if (event->kind == XT_EVENT_IS_RECORD &&
		 xt_statedump_decode(event->record, &statedump))
		take_statedump(context, event, &statedump);
	else if (event->kind == XT_EVENT_IS_RECORD && tracker->coverage.follows_switches &&
		 xt_context_switch_decode(event->record, &context_switch))
		follow_switch(context, event, &context_switch);
}

/* Up to when a state is known that no record has ended by @time. */
static uint64_t find_known_until(const struct xt_coverage *coverage, const struct vcpu *vcpu,
				 uint64_t time)
{
	if (!coverage->last_time || time < coverage->last_time)
		return time;
	return xt_min(coverage->open_states_time, bound_wake(coverage, vcpu, time));
}

void xt_tracker_advance(struct xt_tracker *tracker, uint64_t time)
{
	const struct xt_coverage *coverage = &tracker->coverage;

	XT_EACH (vcpu, tracker->vcpus, tracker->count) {
		enum xt_runstate state = vcpu->state;

		if (!vcpu->has_been_named && vcpu->first_state != XT_RUNSTATE_UNKNOWN &&
		    (vcpu->first_state == XT_RUNNING || !tracker->open_gaps)) {
			make_unknown(tracker, vcpu,
				     xt_min(tracker->coverage.whole_from_time, time));
			state = vcpu->first_state;
		}
		/* A vCPU that has changed state without a record once may have done so again. */
		if (state != XT_RUNNING && vcpu->has_unrecorded_changes)
			state = XT_RUNSTATE_UNKNOWN;
		if (state != XT_RUNSTATE_UNKNOWN && state == vcpu->state &&
		    find_known_until(coverage, vcpu, time) < time) {
			make_unknown(tracker, vcpu, find_known_until(coverage, vcpu, time));
			state = XT_RUNSTATE_UNKNOWN;
		}
		deliver_interval(tracker, vcpu, state, time, XT_RUNSTATE_UNKNOWN, vcpu->cpu);
	}
	tracker->coverage.start_time = time;
}

int xt_tracker_finish(struct xt_tracker *tracker, struct xt_state_stats *stats)
{
	xt_tracker_advance(tracker, tracker->coverage.end_time);
	*stats = tracker->stats;
	return tracker->oom ? -ENOMEM : 0;
}
