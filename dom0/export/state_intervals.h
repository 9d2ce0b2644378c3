/*
 * Intervals: the time that the chosen vCPUs of all hosts spent in one state after another
 *
 * They are the trackers' intervals, with empty ones dropped and neighbours of one state joined.
 * Those of a vCPU come in order, each some time after it has ended. The filters choose vCPUs as
 * they do for the runstate report, and the idle domain has no intervals.
 */
#pragma once

#include "dom0/trace/cursor.h"

struct xt_state_interval {
	uint16_t host;
	struct xt_vcpu_id who;
	enum xt_runstate state;
	uint64_t from_time;
	uint64_t to_time;
};

/* Fill in the first three, and zero the rest. */
struct xt_state_intervals {
	struct xt_cursor *cursor;
	void (*deliver)(void *context, const struct xt_state_interval *interval);
	void *context;

	struct xt_state_interval_host *hosts;
	bool oom;
};

/* The caller then replays, with xt_cursor_follow(). Release it whatever this returns. */
int xt_state_intervals_prepare(struct xt_state_intervals *intervals, struct xt_error *err);
void xt_state_intervals_release(struct xt_state_intervals *intervals);

/* Deliver the last ones. What could not be known goes to the trace's notes. */
int xt_state_intervals_finish(struct xt_state_intervals *intervals, struct xt_error *err);

/* All of those in one, for a caller that wants nothing else of the replay. */
int xt_state_intervals_replay(struct xt_state_intervals *intervals, const bool *stop,
			      struct xt_error *err);

bool xt_state_intervals_has_vcpu(struct xt_state_intervals *intervals, uint16_t host,
				 struct xt_vcpu_id who, uint64_t time);

/* What a host's counter said at @time. */
uint64_t xt_find_tsc_at(const struct xt_time_scale *clock, uint64_t time);

/* The domain that had @id at @time, or NULL. */
const struct xt_known_domain *xt_find_domain_at(const struct xt_traced_host *host, uint16_t id,
						uint64_t time);

const char *xt_state_interval_borrow_state(const struct xt_state_interval *interval);
