/*
 * The spool: a run's packets, on the node's own disk
 *
 * They lie one after another in segments, files that are named for their first serial. Only whole
 * segments are deleted. A packet that must get home although the disk is full, since it carries
 * the counts, goes into a segment in memory, and so keeps its place in the order.
 */
#pragma once

#include "formats/ctf/packet.h"

struct xt_spool_segment {
	uint64_t first_serial;
	uint64_t next_serial;
	uint64_t bytes;
	uint64_t begin_time;
	uint64_t end_time;
	bool is_in_memory;
	int fd; /* while it is in memory, or being written; else -1 */
};

/* Fill in the first three, and zero the rest. */
struct xt_spool {
	int dir; /* borrowed; while it is -1, the disk counts as full */
	/* A segment ends when it is so large, or spans so many cycles. */
	uint64_t segment_bytes;
	uint64_t segment_cycles;
	/* If set, it gets the packets instead of the disk. It returns as xt_spool_add() does. */
	int (*sink)(void *context, const struct xt_packet *packet, const uint8_t *data,
		    bool is_urgent);
	void *context;

	struct xt_spool_segment *segments;
	size_t segment_count;
	uint64_t bytes;
	uint64_t next_serial;
};

/* A reader's position. Start it as XT_CURSOR_AT(serial). */
struct xt_spool_cursor {
	uint64_t serial;
	int fd;
	uint64_t segment; /* the first serial of the one that @fd is */
	uint64_t offset;
};

#define XT_CURSOR_AT(at) ((struct xt_spool_cursor){ .serial = (at), .fd = -1 })

/* Add @packet, whose serial is the spool's next. Returns 0, or -errno and adds nothing. */
int xt_spool_add(struct xt_spool *spool, const struct xt_packet *packet, const uint8_t *data,
		 bool is_in_memory);

void xt_spool_drop_oldest(struct xt_spool *spool);

/* Find the folder's segments, and show @visit each whole packet. A torn one ends its segment. */
int xt_spool_load(struct xt_spool *spool, void (*visit)(void *context, const struct xt_packet *),
		  void *context, struct xt_error *err);

/* The files stay. */
void xt_spool_release(struct xt_spool *spool);

/*
 * Move @cursor to the first packet from its serial on that is still held, and give the head.
 * Returns 0, -ENOENT if there is none, or another error with @err filled.
 */
int xt_spool_peek(const struct xt_spool *spool, struct xt_spool_cursor *cursor,
		  struct xt_packet *packet, struct xt_error *err);

/* Copy out the packet that was just peeked at, and step over it. */
int xt_spool_take(struct xt_spool_cursor *cursor, const struct xt_packet *packet, uint8_t *data,
		  struct xt_error *err);
