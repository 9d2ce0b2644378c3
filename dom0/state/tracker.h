/*
 * The tracker: which state each vCPU was in, from the merger's events
 *
 * It cuts each vCPU's time, from the start of the trace to its end, into intervals with no
 * overlap and no hole. What the records do not establish is XT_RUNSTATE_UNKNOWN:
 *
 * - A running vCPU stops only by a record on its own CPU, so only a gap there hides it. Any
 *   other can be woken or started from anywhere, so a gap on any CPU hides it.
 * - A record names the state that it ends. That state is taken back to the last gap, or to the
 *   start of the trace, since a change in between would have been recorded.
 * - If that is not the state that the record before began, changes went unrecorded, as they do
 *   on a CPU that is not traced, and the time between the two is unknown.
 * - A state dump of a vCPU's state counts as a record that names it, but ends no interval.
 * - While a domain does not exist, its vCPUs have no state.
 */
#pragma once

#include "dom0/state/event.h"
#include "dom0/state/vcpu_table.h"
#include "formats/base/cpuset.h"

/* A time in which a domain did not exist, or may not have. */
struct xt_domain_absence {
	uint16_t domain;
	bool is_certain;
	uint64_t from_time;
	uint64_t to_time;
};

/* What a trace can be expected to show of one host. */
struct xt_coverage {
	/* Intervals are cut to these. Events before the start still establish states. */
	uint64_t start_time;
	uint64_t end_time;
	uint64_t whole_from_time; /* before this, some CPU's records may be missing */
	bool lacks_beginning;	  /* they are known to be */
	bool lacks_cpus;
	/* A state dump holds only until a change, so these say where a change would not show. */
	bool lacks_changes;
	struct xt_cpuset unseen_cpus;
	bool follows_switches; /* it has no runstate records, and switches tell only who runs */
	/*
	 * The last windows may be missing. So a state that outlasts the last record, unless its
	 * time is 0, is known only up to the second time here; or the third, if it is a wait since
	 * a wake-up.
	 */
	uint64_t last_time;
	uint64_t open_states_time;
	uint64_t open_wakes_time;
	const struct xt_domain_absence *absences; /* borrowed; by domain, and then by time */
	size_t absence_count;
	uint16_t host; /* for the intervals */
};

struct xt_interval {
	struct xt_vcpu_id who;
	size_t index; /* vCPUs are numbered from 0 in the order in which they are met */
	enum xt_runstate state;
	uint64_t from_time;
	uint64_t to_time;
	uint64_t began_time; /* before it was cut to the coverage */
	/* Each is unknown unless a record began, or ended, the interval. */
	enum xt_runstate before;
	enum xt_runstate after;
	uint16_t cpu; /* where it ran, or else where it runs next; or XT_NO_CPU */
	/* Where the record that ended it was logged, and who ran there, if a record did. */
	uint16_t ending_cpu;
	struct xt_vcpu_id ended_by;
	uint16_t host;
	bool is_absent;	      /* its domain did not exist, and its state is unknown */
	bool borders_absence; /* it begins as its domain is created, or ends as that is destroyed */
};

typedef void xt_interval_handler(void *context, const struct xt_interval *interval);

/* What the tracker could not make sense of. */
struct xt_state_stats {
	bool knows_any_state;
	uint64_t unrecorded_changes;
	uint64_t impossible_vcpus; /* records that name one beyond a limit */
};

struct xt_tracker;

struct xt_tracker *xt_tracker_create(const struct xt_coverage *coverage,
				     xt_interval_handler *deliver, void *context);
void xt_tracker_destroy(struct xt_tracker *tracker); /* accepts NULL */

/*
 * From now on, also tell @enter of each state as soon as it is known to hold, in an interval that
 * has no length yet. One that only a later record establishes is not told.
 */
void xt_tracker_notify_entries(struct xt_tracker *tracker, xt_interval_handler *enter);

/* Tell it again of all the states that hold now. */
void xt_tracker_repeat_entries(struct xt_tracker *tracker);

/* An xt_event_handler. */
void xt_tracker_follow(void *context, const struct xt_event *event);

/* What records after the coverage say of a vCPU. */
struct xt_initial_state {
	struct xt_vcpu_id who;
	enum xt_runstate first_state; /* in which it is until its first record; it may be unknown */
	uint16_t first_cpu;
	bool changes_unrecorded;
	bool doubts_first_wait; /* the one that its first record ends may never have been */
};

/* Make sure that a vCPU has intervals, even if no record in the coverage names it. */
void xt_tracker_expect(struct xt_tracker *tracker, const struct xt_initial_state *initial_state);

/* Deliver what each vCPU has done up to @time, and make that the start of the coverage. */
void xt_tracker_advance(struct xt_tracker *tracker, uint64_t time);

/* Deliver each vCPU's last interval, even an empty one. Returns 0, or any call's -ENOMEM. */
int xt_tracker_finish(struct xt_tracker *tracker, struct xt_state_stats *stats);
