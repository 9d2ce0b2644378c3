/*
 * A connection: home's side of a run, which is one node's part in one session (see message.h)
 *
 *   CALLING ─ GREETING ─┬ ARMING ─ ARMED ─ AGREEING ─ ALIGNING ─ READY ─ STARTING ─
 *                       │   RUNNING ─ STOPPING ─ REALIGNING ─┬ PULLING ─ LEAVING ─ OVER
 *                       ├ RESUMING ──────────────────────────┘
 *                       └ LISTING ─ OVER
 *
 * Its owner sets a goal, and the run goes there by itself. It never waits, and gives every answer
 * a deadline, so no node can hold up another. Anything that the protocol does not allow ends it.
 *
 * This file has the state and the ways to end. Calls go from agent_protocol.h to agent_clock.h and
 * agent_pull.h, and from all three to here.
 */
#pragma once

#include "dom0/session/agents/anchoring.h"
#include "dom0/session/agents/cpuid_marks.h"
#include "dom0/session/agents/ratelimit.h"
#include "dom0/session/agents/tail_cache.h"
#include "dom0/session/host_clock.h"
#include "dom0/xen/guests.h"

enum xt_agent_conn_stage {
	XT_STAGE_CALLING,
	XT_STAGE_GREETING,
	XT_STAGE_LISTING,
	XT_STAGE_ARMING,
	XT_STAGE_ARMED,
	XT_STAGE_AGREEING,
	XT_STAGE_ALIGNING,
	XT_STAGE_READY,
	XT_STAGE_STARTING,
	XT_STAGE_RUNNING,
	XT_STAGE_STOPPING,
	XT_STAGE_REALIGNING,
	XT_STAGE_RESUMING,
	XT_STAGE_PULLING,
	XT_STAGE_LEAVING,
	XT_STAGE_OVER,
};

enum xt_agent_conn_goal {
	XT_GOAL_ARMED,
	XT_GOAL_READY,
	XT_GOAL_RUNNING,
	XT_GOAL_OVER, /* pulled if it has started, and else rolled back */
};

enum xt_marking {
	XT_CPUID_MARKS_IDLE,
	XT_CPUID_MARKS_WANTED,
	XT_CPUID_MARKS_ASKED,
	XT_CPUID_MARKS_MADE,
};

struct xt_agent_conn;

/* Each may be NULL. All but the first two are called only between `ready` and `ended`. */
struct xt_agent_conn_listener {
	void *context;
	void (*named)(const char *probe, const char *fields);
	void (*ready)(void *context, struct xt_agent_conn *run);
	void (*anchored)(void *context, struct xt_agent_conn *run, const struct xt_anchor *anchor);
	void (*packet)(void *context, struct xt_agent_conn *run, struct xt_span packet);
	void (*watermark)(void *context, struct xt_agent_conn *run, uint64_t node_time);
	void (*ended)(void *context, struct xt_agent_conn *run);
};

/* What the runs of a session share. */
struct xt_agent_conn_plan {
	struct xt_log *log;
	struct xt_notes notes;
	struct xt_guests *guests;
	struct xt_recording_writer *recording;
	struct xt_agent_conn_listener listener;
	uint64_t timeout_ns;
	bool is_best_effort;
	bool follows; /* packets come as they are made */
	bool overwrites;
	uint64_t keep_ns;
	uint64_t tail_cache_bytes; /* of each run, if it follows and overwrites */
	size_t ending_count; /* of runs that are stopping or being pulled, and so share home */
	struct xt_host_clock clock;
};

/* Fill in the first group, zero the rest, and call it. */
struct xt_agent_conn {
	const struct xt_agent_conn_plan *plan;
	const char *pattern; /* if it only lists probes */
	const char *const *probes;
	size_t probe_count;
	struct xt_node_dir_facts facts; /* @max_bytes is what to ask for */
	enum xt_agent_conn_goal goal;
	struct xt_agent_set_node *node; /* NULL outside a session */
	int live_run;			/* the listener's number for it */
	size_t live_xml_bytes;		/* of its classes, that the listener has had */

	enum xt_agent_conn_stage stage;
	uint64_t due_ns; /* when its set is next to step it */
	bool is_settled; /* its set has dealt with its end */
	struct xt_guest guest;
	struct xt_run_token token;
	struct xt_channel channel;
	bool has_more; /* it stopped reading, to give the others their turn */
	bool was_woken;
	struct xt_ratelimit ratelimit;
	bool has_failed;
	bool is_homes_fault;
	struct xt_error error;
	uint64_t called_ns;
	uint64_t deadline_ns;
	uint64_t retry_ns;
	uint64_t stepped_ns;
	bool was_stopped; /* for longer than its channel bears */

	size_t probes_answered;
	size_t probes_armed;
	uint32_t name_count;
	uint32_t repeated_classes;
	uint64_t chatter; /* messages that nothing asked for */
	unsigned int notes_shown;
	bool is_announced; /* the listener has had `ready`, and not yet `ended` */

	struct xt_node_metadata node_metadata;
	struct xt_anchoring anchoring;
	uint64_t anchor_due_ns;
	enum xt_marking marking;
	unsigned int marks_owed;
	uint64_t marks_due_ns; /* UINT64_MAX if it cannot mark */
	struct xt_cpuid_marks marks;

	struct xt_node_dir node_dir;
	uint64_t commit_due_ns;
	uint64_t pull_began_ns;
	uint64_t bytes_before_pull;
	uint64_t pull_credit;	/* bytes that the pulls so far may yet bring */
	uint64_t earning_bytes; /* bytes after STOP that may still extend the deadline */
	unsigned int pulls_given_up;
	bool lacks_last_packets;
	struct xt_node_dir snapshot;
	uint64_t snapshot_deadline_ns;
	struct xt_tail_cache tail_cache;
};

static inline bool xt_agent_conn_has_started(const struct xt_agent_conn *run)
{
	return run->facts.started_tsc;
}

/* For a handler of a message, when the agent is at fault. */
#define XT_MISBEHAVED(err, ...) XT_FAIL(err, EBADMSG, "bad-message", __VA_ARGS__)

XT_PRINTF(2, 3) void xt_agent_conn_log(const struct xt_agent_conn *run, const char *format, ...);

/* It also sets the stage's deadline. */
void xt_agent_conn_enter(struct xt_agent_conn *run, enum xt_agent_conn_stage stage);
void xt_agent_conn_close(struct xt_agent_conn *run);

/* End it early. @ending is as in node.json. The node keeps what has not been pulled. */
void xt_agent_conn_cut(struct xt_agent_conn *run, const char *ending, const struct xt_error *why);
void xt_agent_conn_fail_at_home(struct xt_agent_conn *run, const struct xt_error *why);
void xt_agent_conn_end_snapshot(struct xt_agent_conn *run, const char *ending);

/* When no more will come: save the packets of a flight recorder that were followed, not pulled. */
int xt_agent_conn_save_tail_cache(struct xt_agent_conn *run, struct xt_error *err);

void xt_agent_conn_release(struct xt_agent_conn *run);
