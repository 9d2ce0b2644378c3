/*
 * The packet writer: from events to packets in the spool, within the agreed limit
 *
 * Each vCPU has a stream. An event that finds no room, within the limit or on the disk, is counted
 * in its stream, and the count travels in the head of that stream's next packet.
 */
#pragma once

#include "guest-agent/agent/spool.h"

struct xt_limit {
	uint64_t max_bytes;
	bool overwrites;
	uint64_t keep_cycles; /* while it overwrites; 0 is for ever */
};

/* What is saved to disk, so that another process can finish a stream. */
struct xt_stream_counts {
	uint64_t packets;
	uint64_t events; /* in those */
	uint64_t discarded;
	uint64_t last_time;
	uint64_t last_serial;
	uint64_t stored_discarded; /* by the last packet on the disk */
};

struct xt_packet_stream {
	struct xt_stream_counts counts;
	bool owes_counts;
	struct xt_buffer open; /* the packet that is being filled, with room for its head */
	uint32_t open_events;
	uint64_t open_time;
};

struct xt_packet_writer {
	struct xt_limit limit;
	struct xt_spool spool;
	struct xt_packet_stream *streams;
	size_t stream_count;
	uint64_t packet_bytes; /* at which one is closed */
	uint64_t made_bytes;   /* of all packets, the open ones too */
	bool is_full;
	bool is_closed; /* every further event is discarded */
	int disk_errno; /* of the first packet that could not be written */
};

/* @dir is the spool's. Returns 0 or -ENOMEM. */
int xt_packet_writer_init(struct xt_packet_writer *writer, const struct xt_limit *limit,
			  size_t stream_count, int dir);
void xt_packet_writer_release(struct xt_packet_writer *writer); /* accepts a zeroed one */

void xt_packet_writer_add(struct xt_packet_writer *writer, uint32_t cpu,
			  const struct xt_packet_event *event);
void xt_packet_writer_discard(struct xt_packet_writer *writer, uint32_t cpu, uint64_t count);

/* Close the open packets, and drop those that are too old at @time. */
void xt_packet_writer_flush(struct xt_packet_writer *writer, uint64_t time);

/* After flushing, make a packet for each stream whose counts no packet carries. */
void xt_packet_writer_emit_counts(struct xt_packet_writer *writer, uint64_t time, bool is_final);

/* Delete the segments that hold only packets before @serial, which home has stored. */
void xt_packet_writer_forget(struct xt_packet_writer *writer, uint64_t serial);

/* Bring the streams' saved counts up to date with the packets in the spool. */
int xt_packet_writer_load(struct xt_packet_writer *writer, struct xt_error *err);

/* The streams' total of events and of discarded events, and their latest time. */
struct xt_stream_counts xt_packet_writer_sum(const struct xt_packet_writer *writer);
