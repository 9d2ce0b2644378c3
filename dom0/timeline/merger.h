/*
 * The merger: many streams of records in, one stream of events out, in time order
 *
 * Each stream is in order already. Its watermark is a promise that nothing earlier will come.
 * The merger delivers events until the earliest stream is an empty one, and then names it: a
 * reader of files pushes that stream's next records, and a live source raises the watermark as
 * time passes. So the merger holds no records of its own, and knows nothing of their origin.
 *
 * A LOST record comes after its gap, but whoever follows states must know as the gap begins.
 * So it becomes two events.
 */
#pragma once

#include "formats/xentrace/record.h"

#define XT_STREAM_ENDED UINT64_MAX

enum xt_event_kind {
	XT_EVENT_IS_RECORD,
	XT_EVENT_BEGINS_GAP, /* the same LOST record follows, when the gap ends */
	XT_EVENT_ENDS_GAP,
};

struct xt_event {
	enum xt_event_kind kind;
	uint32_t cpu;
	/* Its own, or else that of the record before it. It never goes back. */
	uint64_t tsc;
	const uint32_t *record; /* borrowed for the call */
};

typedef void xt_event_handler(void *context, const struct xt_event *event);

struct xt_merger;

/* One stream for each of @cpus, in that order, with its watermark at @start_tsc. */
struct xt_merger *xt_merger_create(const uint32_t *cpus, size_t count, uint64_t start_tsc,
				   xt_event_handler *deliver, void *context);
void xt_merger_destroy(struct xt_merger *merger); /* accepts NULL */

/* Give whole records to a stream that has none. They are borrowed until it is named again. */
void xt_merger_push(struct xt_merger *merger, size_t stream, const uint32_t *records, size_t len);

/* Raise the watermark of a stream that has no records. */
void xt_merger_promise(struct xt_merger *merger, size_t stream, uint64_t tsc);

/* Deliver what can be. Returns true with the *@stream that it waits for, or false at the end. */
bool xt_merger_run(struct xt_merger *merger, size_t *stream);

/* How many records were stamped earlier than an event that had been delivered before them. */
uint64_t xt_merger_count_late(const struct xt_merger *merger);
