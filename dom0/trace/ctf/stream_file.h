/*
 * A node's stream in a file
 *
 * There may be more streams than a process can keep open, and more than there is memory to give
 * each a whole packet. So each reads a small piece at a time, opening its file anew, and an event
 * that is longer than a piece is read into room that all share. Each time, the file must be the one
 * that was first listed.
 */
#pragma once

#include "dom0/trace/ctf/node_stream.h"
#include "formats/base/fingerprint.h"

#define XT_STREAM_FILE_FLAGS (O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK)

/* Start it zeroed. */
struct xt_stream_space {
	struct xt_values scratch;
	struct xt_buffer bytes;
};

void xt_stream_space_release(struct xt_stream_space *space);

/* The packets of a stream that one recording has. */
struct xt_packet_range {
	uint64_t first;
	uint64_t end;
	const struct xt_packet_range *earlier; /* of the same stream, in another; or NULL */
};

/* Fill in the first four and the stream's source, and zero the rest. */
struct xt_stream_file {
	const char *path;
	const struct xt_file_version *version; /* what is added later is not read */
	size_t piece_bytes;
	struct xt_stream_space *space;
	struct xt_node_stream stream;
	const struct xt_packet_range *read_elsewhere; /* they are passed over. It may be NULL */
	uint64_t first_packet;
	uint64_t next_serial; /* after the highest that it has met */

	/* Once it has ended: why the rest of the file means nothing, or NULL; and where. */
	const char *flaw;
	uint64_t flaw_offset;
	int read_error; /* an errno; ESTALE if the file is no longer the one that it was */

	uint64_t offset;
	uint64_t packet_end;
	struct xt_buffer piece;
	uint64_t piece_offset;
	bool is_in_space; /* the last event's payload */
	uint64_t payload_offset;
};

/* Returns 1 and an event, which lasts until the next call; 0 at the end; or an error. */
int xt_stream_file_next(struct xt_stream_file *file, struct xt_event *event, struct xt_error *err);

/* Read the last event's payload again, since others may have used the room. */
int xt_stream_file_fetch(struct xt_stream_file *file, struct xt_error *err);
void xt_stream_file_release(struct xt_stream_file *file);
