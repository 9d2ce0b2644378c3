/*
 * Streams: a queue, written out as it fills
 *
 * A stream puts new metadata records between windows, and splits its output into parts. Each
 * part is a whole capture, with its own description. The newest is always at the path that the
 * user gave.
 */
#pragma once

#include "dom0/collect/metadata.h"
#include "dom0/collect/output.h"
#include "dom0/collect/rotation_list.h"

/* 0 leaves each of them unlimited. */
struct xt_rotation {
	uint64_t bytes;
	uint64_t duration_ns;
	uint64_t keep_parts; /* the newest included */
};

static inline bool xt_rotation_is_on(const struct xt_rotation *rotation)
{
	return rotation->bytes || rotation->duration_ns;
}

/* Fill in the first group, and zero the rest. */
struct xt_output_stream {
	struct xt_shm_ring *queue;
	struct xt_output *output;
	struct xt_metadata *metadata; /* NULL for no metadata records */
	uint32_t describing_cpu;      /* whose windows carry them */
	struct xt_rotation rotation;
	struct xt_notes notes;

	uint64_t finished_parts;
	uint64_t part_began_ns; /* 0 until the part has a window */
	uint64_t last_drained_ns;
	uint64_t edition;
	uint64_t edition_at_part;
	struct xt_rotation_list parts;
};

/* Begin the output. If the stream rotates, a file that is in its way becomes the next part. */
int xt_stream_begin(struct xt_output_stream *stream, struct xt_error *err);

/* Write all that is queued now. It blocks for as long as the output does. */
int xt_stream_write(struct xt_output_stream *stream, struct xt_error *err);

/* After the last pass has been written. */
int xt_stream_mark_end(struct xt_output_stream *stream, const char *cause, struct xt_error *err);

void xt_stream_release(struct xt_output_stream *stream);
