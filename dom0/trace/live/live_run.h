/* What live_trace.c and live_run.c share. */
#pragma once

#include "dom0/trace/live/live_trace.h"
#include "dom0/trace/stream.h"

struct xt_live_trace {
	struct xt_trace trace;
	struct xt_traced_host host;
	struct xt_schema_registry schemas;
	struct xt_node_catalog catalog;
	struct xt_listener listener;
	struct xt_replay *replay; /* its first streams are the CPUs', and its arena has the runs */
	struct xt_error err;	  /* of the replay, which can only run out of memory */
	uint64_t edition;
	bool oom;

	/* Of all runs. */
	struct xt_values scratch;
	size_t queued_bytes;
	size_t stream_count;
};

struct xt_live_run {
	struct xt_run run; /* with only a name and a source */
	struct xt_live_trace *live;
	bool has_anchor;
	uint64_t watermark_time; /* on the node's clock */
	uint64_t dropped_events;
	size_t queued_bytes;
	struct xt_live_stream *streams; /* a list */
	size_t stream_count;
};
