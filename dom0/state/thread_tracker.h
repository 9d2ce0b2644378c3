/*
 * Which thread of a guest has one vCPU, by its node's context switches and gaps
 *
 * A switch names the thread that leaves and the one that comes. A gap may hide switches, so no
 * thread is known from its start until the first switch after its end.
 *
 * The built-in reports use this too, so like a plugin it needs only the C library.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Start it zeroed, but for @since. */
struct xt_thread_tracker {
	uint64_t since; /* when the present turn began */
	uint32_t tid;
	uint32_t open_gaps;
	bool knows_thread;
};

/* Whether the present turn is that of @tid, which a switch is about to name as leaving. */
static inline bool xt_thread_tracker_confirms(const struct xt_thread_tracker *tracker, uint32_t tid)
{
	return !tracker->open_gaps && (!tracker->knows_thread || tracker->tid == tid);
}

/* Begin a turn whose thread is not known. */
static inline void xt_thread_tracker_forget(struct xt_thread_tracker *tracker, uint64_t time)
{
	if (time > tracker->since)
		tracker->since = time;
	tracker->knows_thread = false;
}

static inline void xt_thread_tracker_switch(struct xt_thread_tracker *tracker, uint64_t time,
					    uint32_t next_tid)
{
	xt_thread_tracker_forget(tracker, time);
	tracker->tid = next_tid;
	tracker->knows_thread = !tracker->open_gaps;
}

static inline void xt_thread_tracker_gap(struct xt_thread_tracker *tracker, uint64_t time,
					 bool begins)
{
	xt_thread_tracker_forget(tracker, time);
	if (begins)
		tracker->open_gaps++;
	else if (tracker->open_gaps)
		tracker->open_gaps--;
}
