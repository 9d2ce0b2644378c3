/* Replay: the events of a trace's streams, merged in time order. */
#pragma once

#include "dom0/trace/trace.h"

enum {
	/* This many bytes are readable at xt_event.record, if it is recorded and in the range. */
	XT_REPLAY_READABLE_BYTES = 64,
};

struct xt_listener {
	xt_event_handler *callback; /* NULL for a replay that only counts */
	void *context;
	const bool *stop; /* it may be NULL. Some more events may come after it is set */
	/* NULL for every event of every stream, and no silence. */
	const struct xt_interest *interest;
	/*
	 * With an interest: whether the events of @run that have @id are wanted. It is asked before
	 * anything is read. A run's gaps come if anything of it does, and XT_EVENT_LOST asks for
	 * them alone. NULL wants no node.
	 */
	bool (*wants_of_node)(void *context, const struct xt_run *run, uint32_t id);
	/* If not NULL, it counts the records that are left out since another capture has them. */
	struct xt_counts *duplicates;
};

/*
 * It begins at checkpoints, so events come from before @range too: enough of them to establish the
 * state of every vCPU and the thread on each vCPU of a node, but not all. None comes from after it.
 *
 * Three things are delivered as a gap on every CPU: damage, since we cannot know whose records it
 * destroyed; the time between two captures; and an end that may lack some CPUs' windows. A made-up
 * record says who runs as a capture begins.
 */
int xt_trace_replay(const struct xt_trace *trace, struct xt_range range,
		    const struct xt_listener *listener, struct xt_error *err);

/* About how many bytes a replay of every event in @range must read. */
uint64_t xt_trace_weigh(const struct xt_trace *trace, struct xt_range range);
