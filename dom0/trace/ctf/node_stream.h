/*
 * One stream of a node: packets in, events for xt_merger_push_node_event() out
 *
 *   xt_node_stream_begin_packet(&stream, &head);
 *   while (xt_node_stream_take(&stream, &bytes_after_the_head, &event))
 *           push it, and wait until the merger names this stream again;
 *
 * A guest chose every byte. An event that comes out has a class, fits it, and lies within the
 * node's window; any other is counted. Its vCPU is the packet's, and its CPU is XT_NO_CPU until
 * a CPU lookup has seen it.
 *
 * A loss is two events, as Xen's is. But a packet does not say when it lost events, so its own
 * may come between the two.
 */
#pragma once

#include "dom0/trace/ctf/clock_map.h"
#include "dom0/trace/ctf/node_classes.h"
#include "dom0/trace/merger.h"
#include "formats/ctf/packet.h"
#include "formats/types/payload_check.h"
#include "formats/types/values.h"

enum {
	XT_NO_VCPU = UINT16_MAX, /* of a gap in all of a node's streams */
};

/* The record of an event whose @node is set. A loss's words are a LOST record. */
struct xt_node_record {
	uint32_t words[XT_LOST_RECORD_BYTES / 4]; /* else a header with no payload, and the TSC */
	struct xt_span payload;
	uint64_t bound_cycles; /* of its TSC */
	uint64_t node_time; /* by the node's own clock; of a loss, its packet's beginning or end */
};

static inline const struct xt_node_record *xt_node_record_of(const struct xt_event *event)
{
	return (const struct xt_node_record *)(const void *)event->record;
}

/* Whether xt_node_record_of() has its payload. */
static inline bool xt_event_is_probed(const struct xt_event *event)
{
	return __builtin_expect(event->node, 0) && event->kind == XT_EVENT_IS_RECORD;
}

/* What the streams of one run share. It may change between calls. */
struct xt_node_source {
	uint16_t number; /* for xt_event.node; not 0 */
	uint16_t domain;
	bool overwrites;
	struct xt_clock_map *clock_map;
	struct xt_node_classes classes;
	uint64_t from_tsc; /* the window */
	uint64_t to_tsc;
	uint64_t started_tsc;
};

/* They saturate. */
struct xt_node_counts {
	uint64_t events;
	uint64_t discarded;   /* by the node */
	uint64_t overwritten; /* by its flight recorder */
	uint64_t missing;     /* in packets that did not arrive whole */
	uint64_t invalid;
	uint64_t outside;	/* the window */
	uint64_t repeated;	/* in packets that came twice, or out of order */
	uint64_t went_back;	/* in time, and were given that of the one before */
	uint64_t bound_cycles;	/* the widest of any event */
	struct xt_counts tally; /* of what came out */
};

void xt_node_counts_add(struct xt_node_counts *sum, const struct xt_node_counts *part);

/* Fill in the first two, and zero the rest. It needs no release. */
struct xt_node_stream {
	const struct xt_node_source *source;
	struct xt_values *scratch; /* streams of one thread may share it */

	struct xt_node_counts counts;
	size_t left_bytes;	 /* of the packet, which the caller has yet to give */
	uint64_t last_tsc;	 /* nothing earlier will come */
	uint64_t first_tsc;	 /* where its first packet begins; or 0 */
	uint64_t whole_from_tsc; /* before this, a flight recorder overwrote events; or 0 */

	bool has_begun;
	struct xt_packet packet;
	uint32_t left_events;
	bool is_packet_open;
	uint64_t lost_before;
	uint64_t lost_within;
	bool has_gap_within;
	bool is_gap_open;
	uint64_t gap_first_tsc;
	struct xt_node_record record;
	struct xt_known_payload_check {
		const struct xt_layout *layout;
		struct xt_payload_check payload_check;
	} payload_checks[8]; /* by class */
};

/* Once the one before has given all its events. Returns false if it is to be passed over. */
bool xt_node_stream_begin_packet(struct xt_node_stream *stream, const struct xt_packet *head);

/*
 * Make the next event from the front of @bytes, which are the packet's next, and step over what
 * was used. It borrows them, and the stream's record, until the next call. Returns false if the
 * packet is over or, while @left_bytes is not 0, if more are needed. A bad packet may be over
 * before its bytes are.
 */
bool xt_node_stream_take(struct xt_node_stream *stream, struct xt_span *bytes,
			 struct xt_event *event);

/* The rest of the packet will never come. Go on taking, for its loss. */
void xt_node_stream_cut(struct xt_node_stream *stream);

/* Make one of the two events of a gap of unknown size. Its vCPU is the last packet's, if any. */
void xt_node_stream_make_gap(struct xt_node_stream *stream, enum xt_event_kind kind, uint64_t tsc,
			     struct xt_event *event);
