/*
 * A node directory: one run's folder in a recording
 *
 * It checks the heads of packets, so that a guest can spoil no more than its own events. A packet
 * that it already has is passed over, which is how a pull resumes.
 */
#pragma once

#include "formats/ctf/packet.h"
#include "formats/recording/node_metadata.h"
#include "formats/recording/writer.h"
#include "formats/wire/message.h"

/* What node.json holds. */
struct xt_node_dir_facts {
	char name[XT_NODE_NAME_BYTES];
	uint32_t domain;
	char uuid[37];
	char kernel[72];
	char agent[32];
	uint32_t vcpus;
	uint32_t clock_khz;
	char run[XT_WIRE_RUN_DIGITS + 1];
	uint64_t max_bytes;
	bool overwrites;
	uint64_t started_tsc;
	uint64_t ended_tsc;
	char ending[16];
	bool is_pulled;
	uint64_t stored;
};

/* A zeroed one is closed. */
struct xt_node_dir {
	struct xt_recording_writer *recording;
	char name[XT_NODE_NAME_BYTES + 16];
	int dir;
	int own_dir;
	struct xt_node_dir_stream *streams;
	size_t stream_count;
	uint64_t next_serial;
	uint64_t bytes;
	uint64_t events;
	bool is_dirty;
	uint64_t xml_bytes; /* in its file */
	/* So that a packet costs one system call. */
	int latest_file; /* or -1 */
	uint32_t latest_stream;
};

/* Release it whatever these return. There must be an anchor. */
int xt_node_dir_create(struct xt_node_dir *node_dir, struct xt_recording_writer *recording,
		       const struct xt_node_dir_facts *facts,
		       const struct xt_node_metadata *metadata, struct xt_error *err);
int xt_node_dir_reopen(struct xt_node_dir *node_dir, struct xt_recording_writer *recording,
		       const char *name, struct xt_node_dir_facts *facts, struct xt_error *err);

/* The latest anchor in its file. */
bool xt_node_dir_read_anchor(const struct xt_node_dir *node_dir, struct xt_anchor *anchor);
int xt_node_dir_add_anchor(struct xt_node_dir *node_dir, const struct xt_anchor *anchor,
			   struct xt_error *err);

/* Returns 0; 1 if it had the packet; -EBADMSG if the guest is at fault; or another error. */
int xt_node_dir_add_packet(struct xt_node_dir *node_dir, const struct xt_packet *head,
			   struct xt_span packet, struct xt_error *err);

/* Write the classes that have come since it was made. */
int xt_node_dir_update_node_metadata(struct xt_node_dir *node_dir,
				     const struct xt_node_metadata *metadata, struct xt_error *err);

/* Write new classes, sync the packets, and then write @facts, with its @stored updated. */
int xt_node_dir_commit(struct xt_node_dir *node_dir, struct xt_node_dir_facts *facts,
		       const struct xt_node_metadata *metadata, struct xt_error *err);

/* Events that the node discarded, and events in packets that never arrived. */
uint64_t xt_node_dir_count_discarded(const struct xt_node_dir *node_dir);
uint64_t xt_node_dir_count_missing(const struct xt_node_dir *node_dir);

/* Remove the folder, unless it has a packet. */
void xt_node_dir_discard(struct xt_node_dir *node_dir);
void xt_node_dir_release(struct xt_node_dir *node_dir);
