/*
 * The packet reader: the packets of one stream of a node in, records for xt_merger_push_ctf() out
 *
 *   xt_packet_reader_begin_packet(&reader, &head);
 *   while (xt_packet_reader_take(&reader, &bytes_after_the_head, &record))
 *           use it;
 *
 * A guest chose every byte. An event that comes out has a class, fits it, and lies within the
 * node's window; any other is counted. Its vCPU is the packet's.
 *
 * A loss is two events, as Xen's is. But a packet does not say when it lost events, so its own
 * may come between the two.
 */
#pragma once

#include "dom0/state/event.h"
#include "dom0/trace/ctf/clock_map.h"
#include "dom0/trace/ctf/node_classes.h"
#include "formats/ctf/packet.h"
#include "formats/types/payload_check.h"
#include "formats/types/values.h"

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
struct xt_packet_reader {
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
	struct xt_known_payload_check {
		const struct xt_layout *layout;
		struct xt_payload_check payload_check;
	} payload_checks[8]; /* by class */
};

/* Once the one before has given all its events. Returns false if it is to be passed over. */
bool xt_packet_reader_begin_packet(struct xt_packet_reader *reader, const struct xt_packet *head);

/*
 * Make the next event from the front of @bytes, which are the packet's next, and step over what
 * was used. Its payload borrows them. Returns false if the
 * packet is over or, while @left_bytes is not 0, if more are needed. A bad packet may be over
 * before its bytes are.
 */
bool xt_packet_reader_take(struct xt_packet_reader *reader, struct xt_span *bytes,
			   struct xt_ctf_record *record);

/* The rest of the packet will never come. Go on taking, for its loss. */
void xt_packet_reader_cut(struct xt_packet_reader *reader);

/* Make the two ends of a gap of unknown size. Its vCPU is the last packet's, if any. */
void xt_packet_reader_make_gap(struct xt_packet_reader *reader, uint64_t first_tsc,
			       uint64_t end_tsc, struct xt_ctf_record gap[2]);
