/*
 * A session's sink: its shared ring, and the thread that takes the shared ring to the output
 *
 * It is a queue with a stream, or a flight recorder with a snapshot writer.
 */
#pragma once

#include "dom0/session/options.h"
#include "dom0/session/snapshot_writer.h"
#include "dom0/session/worker.h"

struct xt_sink {
	const struct xt_session_options *options;
	struct xt_log *log;
	uint32_t features; /* Xen's */
	struct xt_shm_ring *shm;
	struct xt_metadata *metadata;
	struct xt_output output;
	struct xt_worker worker;

	struct xt_shm_ring queue;
	struct xt_output_stream stream;
	bool has_begun;

	struct xt_flight flight;
	struct xt_snapshot_writer snapshot_writer;
};

/* Open the output, without changing it, and make the shared ring. Always release it. */
int xt_sink_open(struct xt_sink *sink, const struct xt_session_options *options, struct xt_xen *xen,
		 struct xt_log *log, struct xt_error *err);

/* The longest window that suits the sink. */
uint32_t xt_sink_window_bytes(const struct xt_sink *sink);

/* Start the thread. Metadata records go into windows of @cpu. */
int xt_sink_start(struct xt_sink *sink, uint32_t cpu, struct xt_error *err);

/* Stop waiting for an output that takes nothing, but end on a whole window if we can. */
void xt_sink_abandon(struct xt_sink *sink);

/* Once the thread has been joined, say what was written. Xen's buffers have @pages each. */
void xt_sink_report(struct xt_sink *sink, uint32_t pages);

void xt_sink_release(struct xt_sink *sink);
