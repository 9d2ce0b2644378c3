/*
 * The file of a link table:   | header | block ... | directory |
 *
 * A block has rows of one kind, in the order in which the matcher gave them, which is nearly that
 * of time. The directory has each block's span of time and its checksum, so a question reads and
 * checks only the blocks that can answer it. The header is written last.
 *
 * A row is seven words. It is stored as a byte that says which of them differ from the row before,
 * and then those differences as varints. Rows name events and do not copy them: the rest of an
 * event is read from the trace.
 */
#pragma once

#include "dom0/analysis/flows/requests.h"

enum xt_link_block_kind {
	XT_BLOCK_LINKS,
	XT_BLOCK_UNLINKED,
	/* What each thread did in one slice of time. Slices are in order, and do not overlap. */
	XT_BLOCK_ACTIVITY,
	/* The xt_sock_event_hash_side() of each unlinked event, in place of a time. */
	XT_BLOCK_UNLINKED_SIDES,
	XT_BLOCK_KINDS,
};

struct xt_link_block {
	uint64_t kind;
	struct xt_range span;
	uint64_t messages; /* these two leave out peeks */
	int64_t worst_latency;
	uint64_t offset;
	uint64_t bytes; /* whole words, padded with zeros */
	uint64_t checksum;
};

struct xt_link_file {
	int fd;
	uint64_t fingerprint; /* of the trace */
	uint64_t given_up;    /* events that the matcher let go early, to make room */
	struct xt_slowest_requests requests;
	struct xt_link_block *blocks;
	size_t block_count;
};

/*
 * Only the callback for the block's kind is needed. Its socket events are stubs, with nothing but
 * their time, twin, run, host, vCPU, direction, whether they peek, and when a linked send began.
 */
struct xt_row_listener {
	void *context;
	void (*link)(void *context, const struct xt_link *link);
	xt_unlinked_handler *unlinked;
	void (*activity)(void *context, const struct xt_actor *actor, struct xt_range span);
	void (*side)(void *context, uint64_t hash);
};

/* Read the directory of the file whose descriptor and fingerprint are filled in. */
bool xt_link_file_load(struct xt_link_file *file);
void xt_link_file_close(struct xt_link_file *file);

/* Returns false if the block is not as it was written. */
bool xt_link_file_read(int fd, const struct xt_link_block *block, struct xt_buffer *bytes);

/* Returns 0, -EBADMSG or -ENOMEM. */
int xt_link_block_decode(const struct xt_trace *trace, uint64_t kind, struct xt_span bytes,
			 const struct xt_row_listener *listener);

/* It fills in @file, which has only its descriptor and fingerprint. NULL means no memory. */
struct xt_link_writer *xt_link_writer_create(struct xt_link_file *file,
					     const struct xt_trace *trace);
void xt_link_writer_add_event(struct xt_link_writer *writer, const struct xt_flow_event *event);
void xt_link_writer_add_link(struct xt_link_writer *writer, const struct xt_link *link);
void xt_link_writer_add_unlinked(struct xt_link_writer *writer, const struct xt_sock_event *event,
				 uint32_t bytes, enum xt_unlinked reason);

/* It frees @writer. Only a file that @is_complete gets a header. Returns 0 or an errno. */
int xt_link_writer_finish(struct xt_link_writer *writer, bool is_complete);
