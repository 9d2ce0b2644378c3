/*
 * A node's stream in a file
 *
 * There may be more streams than a process can keep open, and more than there is memory to give
 * each a whole packet. So each reads a small piece at a time, opening its file anew, and an event
 * that is longer than a piece is read into space that all share. Each time, the file must be the
 * one that was first listed.
 */
#pragma once

#include "dom0/trace/ctf/packet_reader.h"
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

/* Why the rest of a file means nothing. */
enum xt_stream_flaw {
	XT_STREAM_IS_SOUND,
	XT_STREAM_IS_TORN,
	XT_STREAM_IS_DAMAGED,
	XT_STREAM_IS_UNREADABLE,
};

/* A place outside any gap, with all that reading on from there needs. The index stores it. */
struct xt_stream_checkpoint {
	uint64_t offset;
	uint64_t last_tsc; /* no event before it is later */
	/* Of the packet that it lies in, or just after. The next one's counts go on from these. */
	uint64_t packet_end;
	uint64_t end_time;
	uint64_t number;
	uint64_t discarded;
	uint64_t events_through;
	uint32_t left_events;
	uint32_t vcpu;
	/* The last context switch, unless a gap has come since; else its offset is 0. */
	uint64_t switch_offset; /* of its payload */
	uint64_t switch_tsc;
	uint32_t switch_bytes;
	uint32_t switch_vcpu;
};

/* xt_run_open_file() makes one. */
struct xt_stream_file {
	const char *path;
	const struct xt_file_version *version; /* what is added later is not read */
	uint64_t first_position;
	size_t piece_bytes;
	struct xt_stream_space *space;
	const struct xt_packet_range *read_elsewhere; /* they are passed over. It may be NULL */
	struct xt_packet_reader reader;
	uint64_t first_packet;
	uint64_t first_serial;
	uint64_t packet_count;
	uint64_t next_serial; /* after the highest that it has met */

	bool has_ended;
	enum xt_stream_flaw flaw;
	uint64_t flaw_offset;
	int read_error; /* an errno; ESTALE if the file is no longer the one that it was */

	uint64_t offset;
	uint64_t packet_end;
	struct xt_buffer piece;
	uint64_t piece_offset;
	bool is_in_space; /* the last batch is one record, whose payload is there */
};

/*
 * Read up to @capacity records of one packet, and return their count or an error. They last until
 * the next call. There may be none although the file has not ended.
 */
int xt_stream_file_read(struct xt_stream_file *file, struct xt_ctf_record *records, size_t capacity,
			struct xt_error *err);

/* Read the payload of @record into the shared space, which others may have used meanwhile. */
int xt_stream_file_fetch(struct xt_stream_file *file, struct xt_ctf_record *record,
			 struct xt_error *err);
void xt_stream_file_release(struct xt_stream_file *file);

/* For each batch of a scan. Returns whether a replay could begin where *@checkpoint now is. */
bool xt_stream_file_follow(const struct xt_stream_file *file, const struct xt_ctf_record *records,
			   size_t count, struct xt_stream_checkpoint *checkpoint);

/* Before the first read. */
void xt_stream_file_seek(struct xt_stream_file *file,
			 const struct xt_stream_checkpoint *checkpoint);

/* The checkpoint's context switch, whose payload has yet to be fetched. */
void xt_stream_file_recall_switch(const struct xt_stream_file *file,
				  const struct xt_stream_checkpoint *checkpoint,
				  struct xt_ctf_record *record);
