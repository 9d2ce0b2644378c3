/*
 * A node's packets: the unit that an agent stores and sends, and that home writes unchanged
 *
 *   packet:  | head | event | event | ...
 *   event:   | class:2 | length:2 | time:8 | payload:length |
 *
 * All is little-endian and unaligned. A stream's packets, one after another, are a CTF 1.8 stream.
 * Times are the node's own, and never go back within a stream. A payload is as its class says.
 *
 * Counts are cumulative, so a missing packet shows in the next. Events that the node discarded
 * between two packets' ends are the difference of @discarded. Those that were in packets which
 * never arrived, as a flight recorder overwrites them, are what @events_before lacks.
 */
#pragma once

#include "formats/base/buffer.h"
#include "formats/base/error.h"

enum {
	XT_PACKET_HEAD_BYTES = 72,
	XT_PACKET_EVENT_HEAD_BYTES = 12,
	XT_PACKET_MAX_BYTES = 1024 * 1024,
	XT_PACKET_MAX_STREAMS = XT_MAX_VCPUS,
};

struct xt_packet {
	uint32_t stream;
	uint32_t bytes; /* with the head */
	uint64_t begin_time;
	uint64_t end_time;
	uint64_t number; /* in its stream, from 0 */
	uint64_t discarded;
	uint64_t events_before;
	uint64_t serial; /* among all the node's packets, from 0 */
	uint32_t vcpu;
	uint32_t event_count; /* it may be 0, to carry the counts */
};

struct xt_packet_event {
	uint16_t class;
	uint64_t time;
	struct xt_span payload;
};

void xt_packet_encode_head(uint8_t head[XT_PACKET_HEAD_BYTES], const struct xt_packet *packet);

/* It checks the head alone. Returns 0 or -EBADMSG. */
int xt_packet_decode_head(const uint8_t head[XT_PACKET_HEAD_BYTES], struct xt_packet *packet,
			  struct xt_error *err);

/* The same, for the head at @offset in a file of packets. */
int xt_packet_read_head(int fd, uint64_t offset, struct xt_packet *packet, struct xt_error *err);

/* The payload has at most UINT16_MAX bytes. */
void xt_packet_add_event(struct xt_buffer *out, const struct xt_packet_event *event);

/* Take one from the front of @events. Returns false, and changes nothing, if none is whole. */
bool xt_packet_take_event(struct xt_span *events, struct xt_packet_event *event);

/* The CTF metadata, up to the classes. @origin_ns is the wall time at the node's time 0. */
void xt_packet_declare_trace(struct xt_buffer *out, uint32_t clock_khz, int64_t origin_ns);

/* A stream's file has this name, and then its number. */
#define XT_STREAM_PREFIX "stream-"

/* Whether @name is just what a stream's file is called. */
bool xt_packet_parse_stream_name(const char *name, uint32_t *number);
