/*
 * A run: home's side of one node's part in one session (see message.h)
 *
 *   CALLING ─ GREETING ─┬ ARMING ─ ARMED ─ AGREEING ─ ALIGNING ─ READY ─ STARTING ─
 *                       │   RUNNING ─ STOPPING ─ REALIGNING ─┬ PULLING ─ LEAVING ─ OVER
 *                       ├ RESUMING ──────────────────────────┘
 *                       └ LISTING ─ OVER
 *
 * Its owner sets a goal, and the run goes there by itself. It never waits, and gives every answer
 * a deadline, so no node can hold up another. Anything that the protocol does not allow ends it.
 */
#pragma once

#include "dom0/home/nodes/anchoring.h"
#include "dom0/home/nodes/depot.h"
#include "dom0/home/nodes/marks.h"

enum xt_run_stage {
	XT_RUN_CALLING,
	XT_RUN_GREETING,
	XT_RUN_LISTING,
	XT_RUN_ARMING,
	XT_RUN_ARMED,
	XT_RUN_AGREEING,
	XT_RUN_ALIGNING,
	XT_RUN_READY,
	XT_RUN_STARTING,
	XT_RUN_RUNNING,
	XT_RUN_STOPPING,
	XT_RUN_REALIGNING,
	XT_RUN_RESUMING,
	XT_RUN_PULLING,
	XT_RUN_LEAVING,
	XT_RUN_OVER,
};

enum xt_run_goal {
	XT_GOAL_ARMED,
	XT_GOAL_READY,
	XT_GOAL_RUNNING,
	XT_GOAL_OVER, /* pulled if it has started, and else rolled back */
};

enum xt_marking {
	XT_MARKS_IDLE,
	XT_MARKS_WANTED,
	XT_MARKS_ASKED,
	XT_MARKS_MADE,
};

struct xt_run;

/* Each may be NULL. All but the first two are called only between `ready` and `ended`. */
struct xt_run_listener {
	void *context;
	void (*named)(void *context, const char *probe, const char *fields);
	void (*ready)(void *context, struct xt_run *run);
	void (*anchored)(void *context, struct xt_run *run, const struct xt_anchor *anchor);
	void (*packet)(void *context, struct xt_run *run, struct xt_span packet);
	void (*promise)(void *context, struct xt_run *run, uint64_t node_time);
	void (*ended)(void *context, struct xt_run *run);
};

/* What the runs of a session share. */
struct xt_run_plan {
	struct xt_log *log;
	struct xt_notes notes;
	struct xt_guests *guests;
	struct xt_recording *recording;
	struct xt_run_listener listener;
	uint64_t patience_ns;
	bool is_best_effort;
	bool follows; /* packets come as they are made */
	bool overwrites;
	uint64_t keep_ns;
};

/* Fill in the first group, zero the rest, and call it. */
struct xt_run {
	const struct xt_run_plan *plan;
	const char *pattern; /* if it only lists probes */
	const char *const *probes;
	size_t probe_count;
	struct xt_run_facts facts; /* @max_bytes is what to ask for */
	enum xt_run_goal goal;
	void *owner; /* for whoever made it */
	int listeners_number;

	enum xt_run_stage stage;
	struct xt_guest guest;
	struct xt_token token;
	struct xt_channel channel;
	bool has_more; /* it stopped reading, to give the others their turn */
	bool has_failed;
	bool is_homes_fault;
	struct xt_error error;
	uint64_t called_ns;
	uint64_t deadline_ns;
	uint64_t retry_ns;

	size_t probes_answered;
	size_t probes_armed;
	uint32_t class_count;
	uint64_t chatter; /* messages that nothing asked for */
	unsigned int notes_shown;
	bool is_heard; /* by the listener */

	struct xt_run_papers papers;
	struct xt_anchoring anchoring;
	uint64_t anchor_due_ns;
	enum xt_marking marking;
	unsigned int marks_owed;
	uint64_t marks_due_ns; /* UINT64_MAX if it cannot mark */
	struct xt_marks marks;

	struct xt_depot depot;
	uint64_t commit_due_ns;
	uint64_t pull_credit; /* bytes that the pulls so far may yet bring */
	unsigned int pulls_given_up;
	struct xt_depot snapshot;
};

static inline bool xt_run_has_started(const struct xt_run *run)
{
	return run->facts.started_tsc;
}

/* Begin, or, for one that has started and is over, resume its pull. */
void xt_run_call(struct xt_run *run, const struct xt_guest *guest);

/* Read, answer and move toward the goal. Returns when it is next due, unless its channel wakes. */
uint64_t xt_run_step(struct xt_run *run);

/* End it now. @ending is as in node.json. The node keeps what has not been pulled. */
void xt_run_cut(struct xt_run *run, const char *ending, const struct xt_error *why);

/* Pull a running flight recorder into @snapshot. That lasts while run->snapshot is open. */
void xt_run_begin_snapshot(struct xt_run *run, const struct xt_recording *snapshot);

void xt_run_ask_for_marks(struct xt_run *run);
void xt_run_end_marks(struct xt_run *run);

void xt_run_release(struct xt_run *run);
