/*
 * Perfetto's packets: tracks, and the events on them
 *
 * All are on one sequence, and need not be in time order, since Perfetto sorts them as it loads.
 */
#pragma once

#include "dom0/export/writer.h"
#include "formats/base/hash_map.h"
#include "formats/types/values.h"

/* Fill in the rate and the writer's descriptor, and zero the rest. */
struct xt_packets {
	uint32_t cpu_khz;
	struct xt_writer writer;

	bool has_begun;
	struct xt_hash_map iids; /* by a name's address and its table */
	void *texts;		 /* a tsearch() tree of the names */
	uint32_t last_iid;
	struct xt_buffer new_names; /* that the open packet must define */
	size_t packet_start;
	size_t event_start;
};

struct xt_track {
	uint32_t number; /* from 1 */
	uint32_t parent; /* or 0 */
	uint32_t rank;	 /* among its siblings */
	const char *name;
	bool is_counter;
};

/* Perfetto's own numbers. */
enum xt_packet_type {
	XT_SLICE_BEGINS = 1,
	XT_SLICE_ENDS,
	XT_INSTANT,
	XT_COUNTER,
};

void xt_packets_describe(struct xt_packets *packets, const struct xt_track *track);
void xt_packets_count(struct xt_packets *packets, uint32_t track, uint64_t time, uint64_t value);
void xt_packets_count_real(struct xt_packets *packets, uint32_t track, uint64_t time, double value);

/* An event is opened, given any name and annotations, and closed. */
void xt_packets_open(struct xt_packets *packets, enum xt_packet_type type, uint32_t track,
		     uint64_t time);
void xt_packets_close(struct xt_packets *packets);

/* Make the open event one end of the arrow that has this number. */
void xt_packets_join_arrow(struct xt_packets *packets, uint64_t arrow, bool is_head);

/* A lasting name, like a key, is remembered by its address, so it must never change. */
void xt_packets_name_lasting(struct xt_packets *packets, const char *name);
void xt_packets_name(struct xt_packets *packets, const char *name);
void xt_packets_annotate_text(struct xt_packets *packets, const char *key, const char *text);
void xt_packets_annotate_number(struct xt_packets *packets, const char *key, uint64_t number);
void xt_packets_annotate_values(struct xt_packets *packets, const struct xt_values *values);

/* As xt_writer_finish(). */
int xt_packets_finish(struct xt_packets *packets, int result, struct xt_error *err);
