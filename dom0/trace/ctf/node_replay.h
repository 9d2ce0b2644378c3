/*
 * The nodes' part of a replay
 *
 * Each stream of a run is one of the merger's, and so is the gap that ends a run which is cut. It
 * stands between the merger and the listener, to give the nodes' events their CPUs.
 */
#pragma once

#include "dom0/trace/replay.h"

struct xt_node_replay;

size_t xt_node_replay_count_streams(const struct xt_trace *trace);

/* It fills in so many @streams. NULL means no memory. */
struct xt_node_replay *xt_node_replay_create(const struct xt_trace *trace,
					     const struct xt_listener *listener,
					     struct xt_merger_stream *streams);
void xt_node_replay_destroy(struct xt_node_replay *replay); /* accepts NULL */

/* The merger's xt_event_handler. */
void xt_node_replay_on(void *context, const struct xt_event *event);

/* As xt_merger_set_running(), for one of Xen's streams. It accepts NULL. */
void xt_node_replay_set_running(struct xt_node_replay *replay,
				const struct xt_merger_stream *stream, struct xt_vcpu_id who);

/* The merger waits for the stream that has this place among ours. */
int xt_node_replay_feed(struct xt_node_replay *replay, struct xt_merger *merger, size_t place,
			struct xt_error *err);
