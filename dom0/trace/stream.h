/*
 * Streams: where a replay gets its events
 *
 * There are four kinds: a CPU's records in a capture, a vCPU's packets in a node's run, a CPU's
 * events in a foreign trace, and those of a running host. The first three open their streams at the
 * last checkpoint before the replay's range, and leave out those that the listener does not want. A
 * running host adds its streams as they appear, to a replay that stays open.
 *
 * A stream gives a batch at a time, so the merger makes no indirect call to fetch an event.
 */
#pragma once

#include "dom0/state/cpu_lookup.h"
#include "dom0/trace/replay.h"

struct xt_replay;

/* Each kind's own structure begins with this. */
struct xt_stream {
	/* The merger waits for it: push the next batch, or else raise the watermark. */
	int (*next_batch)(struct xt_stream *stream, struct xt_replay *replay,
			  const struct xt_wait *wait);
	void (*release)(struct xt_stream *stream); /* it may be NULL */
	struct xt_merger_stream merged;
};

/* What streams see of their replay. */
struct xt_replay {
	const struct xt_trace *trace;
	struct xt_range range;
	const struct xt_listener *listener;
	struct xt_error *err;
	struct xt_merger *merger;
	struct xt_arena arena; /* it lasts until all streams are released */
	struct xt_stream **streams;
	size_t stream_count;
	/* By host, or NULL. A host has one if any of its nodes' events are wanted. */
	struct xt_cpu_lookup **cpu_lookups;
	uint64_t done_bytes;
	uint64_t total_bytes;
};

/* It opens the streams of all files. It borrows its arguments. NULL means no memory. */
struct xt_replay *xt_replay_open(const struct xt_trace *trace, struct xt_range range,
				 const struct xt_listener *listener, struct xt_error *err);
void xt_replay_close(struct xt_replay *replay); /* accepts NULL */

/* Deliver the events up to @to_time. Only a live trace may move the end of the range by this. */
int xt_replay_advance(struct xt_replay *replay, uint64_t to_time);

/*
 * A zeroed stream of @bytes, which its kind fills in before the next advance. Events with equal
 * times come in the order in which their streams were added.
 */
void *xt_replay_add_stream(struct xt_replay *replay, size_t bytes);

/* For the progress line. A kind adds to @total_bytes as it opens a stream. */
void xt_replay_count_read(struct xt_replay *replay, uint64_t bytes);

/* Each returns 0 or -ENOMEM. */
int xt_capture_open_streams(struct xt_replay *replay, uint16_t host_number,
			    const struct xt_segment *segment, size_t piece_bytes);
int xt_foreign_open_streams(struct xt_replay *replay, uint16_t number);
int xt_run_open_streams(struct xt_replay *replay, const struct xt_run *run, size_t piece_bytes);

/* Whether the listener wants anything that @run has. */
bool xt_run_is_wanted(const struct xt_run *run, const struct xt_listener *listener);

/* About how many bytes those streams read for @range. */
uint64_t xt_capture_weigh(const struct xt_capture *capture, const struct xt_time_scale *clock,
			  struct xt_range range);
uint64_t xt_foreign_weigh(const struct xt_traced_host *host, struct xt_range range);
uint64_t xt_run_weigh(const struct xt_run *run, const struct xt_time_scale *clock,
		      struct xt_range range);
