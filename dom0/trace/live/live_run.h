/*
 * A live run: one life of a node, whose packets wait in memory for the live source
 *
 * What it may hold is bounded. A packet that is dropped shows as a loss in its stream's next one.
 */
#pragma once

#include "dom0/trace/ctf/packet_reader.h"
#include "dom0/trace/live/live_source.h"

/* What the runs of one live source share. Fill in the first, and zero the rest. */
struct xt_live_runs {
	struct xt_live_source *live_source;
	struct xt_values scratch; /* to be released */
	size_t queued_bytes;
	size_t stream_count;
};

/* Fill in the first two, and zero the rest. It must not move, and outlives the live source's use.
 */
struct xt_live_run {
	struct xt_live_runs *all;
	struct xt_node_source source; /* the run takes over its clock map */

	bool has_anchor;
	bool has_ended;
	uint64_t watermark_time; /* on the node's clock */
	uint64_t dropped_events;
	size_t queued_bytes;
	struct xt_live_stream **streams;
	size_t stream_count;
};

void xt_live_run_release(struct xt_live_run *run);

/* Each returns 0 or -ENOMEM. */
int xt_live_run_add_anchor(struct xt_live_run *run, const struct xt_anchor *anchor);
int xt_live_run_add_packet(struct xt_live_run *run, struct xt_span packet);

/* The host's TSC before which it has given all its events; 0 if that is not known. */
uint64_t xt_live_run_watermark(struct xt_live_run *run);

/* Events that never came out: dropped here, out of their window, or still without an anchor. */
uint64_t xt_live_run_count_unshown(const struct xt_live_run *run);
