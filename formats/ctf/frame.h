/*
 * What surrounds the fields in a CTF trace: the clock, and the heads of packets and of events
 *
 * Their declarations and their bytes are made in one file, since the two must agree. Everything
 * is little-endian and aligned to a byte. Times are in cycles.
 */
#pragma once

#include "formats/base/buffer.h"

struct xt_ctf_trace {
	uint32_t cpu_khz;
	uint64_t origin_ns;	       /* since 1970, at time 0; or 0 if that is unknown */
	const char *const *host_names; /* an only host's may be NULL */
	size_t host_count;
	const char *const *node_names; /* with none, packets have no node */
	size_t node_count;
	const char *ending; /* a word, or NULL if it is unknown */
};

struct xt_ctf_packet {
	uint16_t host;
	uint16_t cpu;
	uint64_t begin_time;
	uint64_t end_time;
	uint64_t sequence_number;
	uint64_t events_discarded; /* in its stream so far */
	uint32_t stream;
	bool has_node;
	uint16_t node; /* 0 for Xen; else from 1, and @cpu is the vCPU */
};

struct xt_ctf_event {
	uint32_t class;
	uint64_t time;
	uint32_t xen_id;
	int32_t domain; /* these two are -1 if unknown */
	int32_t vcpu;
	const char *domain_name; /* or NULL */
};

/* The metadata, up to the events. */
void xt_ctf_declare_trace(struct xt_buffer *out, const struct xt_ctf_trace *trace);

void xt_ctf_add_packet_head(struct xt_buffer *out, const struct xt_ctf_packet *packet,
			    size_t event_bytes);
void xt_ctf_add_event_head(struct xt_buffer *out, const struct xt_ctf_event *event);

/* The lowest @bytes of @number. */
void xt_ctf_add_integer(struct xt_buffer *out, uint64_t number, size_t bytes);
void xt_ctf_add_string(struct xt_buffer *out, const char *text, size_t len);
