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
 *
 * A TSC is what a host's counter said. A time is cycles since the timeline began, at one rate for
 * all hosts.
 */
#pragma once

#include "dom0/state/event.h"

#define XT_STREAM_ENDED UINT64_MAX

/* From a host's TSC to time. */
struct xt_time_scale {
	uint64_t first_tsc;
	uint64_t first_time;
	uint32_t host_khz; /* the two may both be 0 */
	uint32_t timeline_khz;
};

/* The result is at least first_time, and less than XT_STREAM_ENDED. */
uint64_t xt_time_scale_apply(const struct xt_time_scale *clock, uint64_t tsc);

/* The same for a CPU whose counter is ahead of the host's by @skew_cycles. */
struct xt_time_scale xt_time_scale_shift(const struct xt_time_scale *clock, int64_t skew_cycles);

struct xt_merger_stream {
	uint16_t host;
	uint16_t cpu;
	struct xt_time_scale clock;
	uint64_t first_tsc;   /* its watermark, and the TSC of any records before its first */
	bool follows_running; /* its records show who runs */
	uint32_t capture;
	/* For the events of a CTF stream. */
	uint16_t node;
	uint16_t domain;
};

enum {
	XT_INTEREST_BITS = 13,
};

/* Which of Xen's records a listener wants. Skipping one costs far less than delivering it. */
struct xt_interest {
	uint64_t silence_cycles; /* a longer one on a CPU is an event; 0 for none */
	bool wants_all;
	/*
	 * Events other than losses and the scheduler's may come early, straight after the one
	 * before them on their CPU. Long runs from one CPU are much quicker to follow than a fine
	 * mix.
	 */
	bool takes_cpu_order;
	/* Indexed by a hash, so some other ids come too. Context switches and losses always do. */
	bool ids[1 << XT_INTEREST_BITS];
};

static inline size_t xt_interest_place(uint32_t id)
{
	/* The <<4 discards header bits 28-31, so callers may pass a raw header. */
	return id * (0x9e3779b1U << 4) >> (32 - XT_INTEREST_BITS);
}

struct xt_merger;

struct xt_merger *xt_merger_create(xt_event_handler *deliver, void *context); /* or NULL */
void xt_merger_destroy(struct xt_merger *merger);			      /* accepts NULL */

/* Before the first stream. Without this, every record is delivered, and no silence. */
void xt_merger_narrow(struct xt_merger *merger, const struct xt_interest *interest);

/*
 * Streams are numbered from 0. Of events with one time, those of the lower stream come first. Not
 * while the merger waits for a stream. False means no memory.
 */
bool xt_merger_add_stream(struct xt_merger *merger, const struct xt_merger_stream *given);

/*
 * Give records to the stream that the merger waits for. They are borrowed until it is named again.
 * The last may be cut short, and is then left alone.
 */
void xt_merger_push(struct xt_merger *merger, const uint32_t *records, size_t len,
		    enum xt_record_origin origin);

/* The same for a CTF stream, whose gaps have a record at each end. @count is not 0. */
void xt_merger_push_ctf(struct xt_merger *merger, const struct xt_ctf_record *records,
			size_t count);

/* Raise the watermark of the stream that the merger waits for. */
void xt_merger_set_watermark(struct xt_merger *merger, uint64_t tsc);

/* Say who runs on it, where the records that said so were not pushed. */
void xt_merger_set_running(struct xt_merger *merger, struct xt_vcpu_id who);

/* The stream that the merger waits for. */
struct xt_wait {
	size_t stream;
	uint64_t tsc;
	size_t unused_bytes; /* of a record that was cut short */
};

/* Deliver what can be, up to the time @until. Returns false once nothing so early can come. */
bool xt_merger_run(struct xt_merger *merger, uint64_t until, struct xt_wait *wait);
