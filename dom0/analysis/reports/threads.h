/* What the two halves of `threads` share: threads.c follows turns, and thread_sleeps.c sleeps. */
#pragma once

#include "dom0/analysis/reports/cached_map.h"

struct xt_guest_thread {
	struct xtp_who domain;
	uint64_t tid;
	struct xtp_cell pid;
	char comm[32];
	uint64_t running;
	uint64_t waited;
	uint64_t slept;
	uint64_t held_up; /* others' sleep that it worked through, and then ended */

	/* These hold only while its node's epoch is the same. */
	struct xt_thread_status {
		const struct xt_sleep_node *node;
		uint64_t epoch;
		uint8_t sleep_state; /* a bit of Linux's prev_state; 0 while it is awake */
		bool was_woken_awake;
		bool is_working;
		uint64_t asleep_since;
		uint64_t working_since; /* it has had no sleep since, but uninterruptible ones */
	} status;
};

struct xt_thread_sleeps {
	struct xt_sleep_node *nodes; /* by place */
	struct xtp_map *sums;
};

enum xt_waker {
	XT_WAKER_UNKNOWN,
	XT_WAKER_THREAD,
	XT_WAKER_INTERRUPT,
	XT_WAKER_SOFTIRQ,
};

void xt_sleeps_begin(struct xtp_run *run, struct xt_thread_sleeps *sleeps);

/* Some of the node's events are missing. @more_gaps is 1 as a gap begins, -1 as it ends, or 0. */
void xt_sleeps_interrupt(struct xt_thread_sleeps *sleeps, const struct xtp_node *node,
			 int more_gaps);

/* In these two, each thread may be NULL. */
void xt_sleeps_switch(struct xtp_run *run, struct xt_thread_sleeps *sleeps,
		      const struct xtp_event *event, struct xt_guest_thread *prev,
		      uint64_t prev_state, struct xt_guest_thread *next);
void xt_sleeps_wake(struct xtp_run *run, struct xt_thread_sleeps *sleeps,
		    const struct xtp_event *event, struct xt_guest_thread *woken,
		    enum xt_waker kind, struct xt_guest_thread *waker);

/* Count a sleep that the range ends in. */
void xt_sleeps_finish(struct xtp_run *run, struct xt_thread_sleeps *sleeps,
		      struct xt_guest_thread *thread);
void xt_sleeps_report(struct xtp_run *run, const struct xt_thread_sleeps *sleeps);
