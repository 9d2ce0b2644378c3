/*
 * Replay: a trace's events, in time order
 *
 * In each capture one walk goes from header to header and queues each window's place for its CPU,
 * only as far ahead as the merger asks. Each CPU reads its own windows a piece at a time.
 */
#pragma once

#include "dom0/trace/trace.h"

enum {
	/* So much can be read at the record of Xen's event, if it is recorded and in the range. */
	XT_REPLAY_READABLE_BYTES = 64,
};

struct xt_listener {
	xt_event_handler *callback; /* NULL for a replay that only counts */
	void *context;
	const bool *stop; /* it may be NULL. Some more events may come after it is set */
	const struct xt_interest *interest; /* NULL for every event, and no silence */
	/* If not NULL, it counts the records that are left out since another capture has them. */
	struct xt_counts *duplicates;
};

/*
 * It begins at a checkpoint, so events come from before @range too: enough of them to
 * establish every vCPU's state, but not all. None comes from after it.
 *
 * Damage is delivered as a gap on every CPU, since nothing tells whose records it took, and so is
 * the time between two captures, and an end that may lack some CPUs' windows. Who runs as a capture
 * begins is a made-up record. The events of nodes come too, whatever the interest.
 */
int xt_trace_replay(const struct xt_trace *trace, struct xt_range range,
		    const struct xt_listener *listener, struct xt_error *err);

/* About how many bytes a replay of that range must read. */
uint64_t xt_trace_weigh(const struct xt_trace *trace, uint64_t from_time, uint64_t to_time);
