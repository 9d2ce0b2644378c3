/* When a whole-host flight recorder is saved: at SIGUSR1, at a trigger, and after a crash. */
#pragma once

#include "dom0/host/capture_child.h"
#include "dom0/host/host_snapshot.h"
#include "dom0/live/live_reader.h"
#include "dom0/session/registry.h"

struct xt_trigger_limits {
	uint64_t after_ns;
	uint64_t every_ns;
	uint64_t count;
};

/* Fill in the first group, and zero the rest. */
struct xt_snapshot_trigger {
	struct xt_host_snapshot snapshot;
	struct xt_trigger_limits limits;
	struct xt_session_registry *registry;
	struct xt_capture_child *child;
	bool has_nodes;			    /* without them, the child saves itself */
	struct xt_live_reader *live_reader; /* or NULL */

	bool is_wanted;
	uint64_t due_ns;   /* if so */
	uint64_t began_ns; /* 0 for the snapshot of a crash */
	char reason[sizeof(((struct xt_trigger *)0)->reason)];
	uint64_t next_trigger_ns;
	uint64_t obeyed;
	uint64_t passed_over;
};

void xt_snapshot_trigger_request(struct xt_snapshot_trigger *trigger);

/* Take triggers, and begin and end snapshots. Returns when it is next due. */
uint64_t xt_snapshot_trigger_step(struct xt_snapshot_trigger *trigger);

static inline bool xt_snapshot_trigger_is_busy(const struct xt_snapshot_trigger *trigger)
{
	return trigger->is_wanted || trigger->child->crashes.len ||
	       xt_host_snapshot_is_open(&trigger->snapshot);
}

/* Obey no more triggers, and cut short the --after of the last. */
void xt_snapshot_trigger_stop(struct xt_snapshot_trigger *trigger);
void xt_snapshot_trigger_end(struct xt_snapshot_trigger *trigger);
