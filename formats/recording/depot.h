/*
 * A depot: one run's folder in a recording
 *
 * It checks the heads of packets, so that a guest can spoil no more than its own events. A packet
 * that it already has is passed over, which is how a pull resumes.
 */
#pragma once

#include "formats/ctf/packet.h"
#include "formats/recording/archive.h"
#include "formats/recording/papers.h"
#include "formats/wire/message.h"

/* What node.json holds. */
struct xt_depot_facts {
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
struct xt_depot {
	struct xt_archive *recording;
	char name[XT_NODE_NAME_BYTES + 16];
	int folder;
	int own_folder;
	struct xt_depot_stream *streams;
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
int xt_depot_create(struct xt_depot *depot, struct xt_archive *recording,
		    const struct xt_depot_facts *facts, const struct xt_papers *papers,
		    struct xt_error *err);
int xt_depot_reopen(struct xt_depot *depot, struct xt_archive *recording, const char *name,
		    struct xt_depot_facts *facts, struct xt_error *err);

/* The latest in its file. */
bool xt_depot_read_anchor(const struct xt_depot *depot, struct xt_anchor *anchor);
int xt_depot_add_anchor(struct xt_depot *depot, const struct xt_anchor *anchor,
			struct xt_error *err);

/* Returns 0; 1 if it had the packet; -EBADMSG if the guest is at fault; or another error. */
int xt_depot_add_packet(struct xt_depot *depot, const struct xt_packet *head, struct xt_span packet,
			struct xt_error *err);

/* Write the classes that have come since it was made. */
int xt_depot_update_papers(struct xt_depot *depot, const struct xt_papers *papers,
			   struct xt_error *err);

/* That, and put the packets on disk, and then @facts, whose @stored it raises. */
int xt_depot_commit(struct xt_depot *depot, struct xt_depot_facts *facts,
		    const struct xt_papers *papers, struct xt_error *err);

/* Of the packets that it has. */
uint64_t xt_depot_count_discarded(const struct xt_depot *depot);
uint64_t xt_depot_count_missing(const struct xt_depot *depot);

/* Leave no trace of one that has no packet. */
void xt_depot_discard(struct xt_depot *depot);
void xt_depot_release(struct xt_depot *depot);
