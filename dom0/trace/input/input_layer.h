/*
 * The layers of an input stream, which only input_stream.c and decompress.c see
 *
 * The lowest reads the file, and each other one decompresses what the one below it gives. So a
 * zstd capture that was then compressed with gzip has three.
 */
#pragma once

#include "dom0/trace/input/input_stream.h"
#include "dom0/trace/input/libarchive.h"

enum {
	XT_LAYER_PIECE_BYTES = 128 * 1024,
};

struct xt_layer {
	struct xt_input_stream *input;
	struct xt_layer *below;
	/* It returns what xt_input_stream_read() does. */
	ssize_t (*produce)(struct xt_layer *layer, void *data, size_t capacity,
			   struct xt_error *err);
	void (*release)(void *decoder); /* may be NULL */
	void *decoder;
	bool is_inside_frame;
	bool may_hold_output; /* its decoder filled all the room that it last had */
	bool has_ended;

	/* What it has produced, of which the bytes before @at have been taken. */
	size_t at;
	size_t len;
	uint8_t piece[XT_LAYER_PIECE_BYTES];
};

/* Returns how many bytes wait in its piece, having produced more if none did; or an error. */
ssize_t xt_layer_fill(struct xt_layer *layer, struct xt_error *err);

/* End it, with a note of the damage that @cause names, or of a cut if that is NULL. */
void xt_layer_end_early(struct xt_layer *layer, const char *cause);

bool xt_begins_zstd(struct xt_span start);
bool xt_begins_gzip(struct xt_span start);

/* Each makes a zeroed @layer a decompressor, and returns false if it lacks memory. */
bool xt_layer_start_zstd(struct xt_layer *layer);
bool xt_layer_start_gzip(struct xt_layer *layer);
bool xt_layer_start_libarchive(struct xt_layer *layer, const struct xt_libarchive *lib);
