/*
 * The layers that decompress
 *
 * libarchive has filters for gzip and zstd too, but it never checks gzip's checksum, so a damaged
 * file would pass for whole; and it refuses the windows of `zstd --long=28` and beyond. Those two
 * therefore go straight to their own libraries.
 */
#define ZLIB_CONST
#include <stdlib.h>
#include <string.h>
#include <zlib.h>
#include <zstd.h>

#include "dom0/trace/input/input_layer.h"

enum {
	MAGIC_BYTES = 4,
	/* With these window bits, zlib expects gzip's header and checks its trailer. */
	GZIP_WINDOW_BITS = 16 + MAX_WBITS,
};

/* Decode what waits in the layer below. Returns how many bytes it put at @data. */
typedef size_t decode_step(struct xt_layer *layer, void *data, size_t capacity);

static ssize_t produce_by_steps(struct xt_layer *layer, decode_step *step, void *data,
				size_t capacity, struct xt_error *err)
{
	size_t len = 0;

	while (!len && !layer->has_ended) {
		ssize_t waiting = layer->may_hold_output ? 1 : xt_layer_fill(layer->below, err);

		if (waiting < 0 || (!waiting && !layer->is_inside_frame))
			return waiting;
		if (waiting)
			len = step(layer, data, capacity);
		else
			xt_layer_end_early(layer, NULL);
		layer->may_hold_output = layer->is_inside_frame && len == capacity;
	}
	return (ssize_t)len;
}

/* Tapes, and some ways of copying, pad a file with zeros. */
static void skip_padding(struct xt_layer *layer)
{
	while (layer->at < layer->len && !layer->piece[layer->at])
		layer->at++;
}

bool xt_begins_zstd(struct xt_span start)
{
	const uint8_t *bytes = start.data;

	if (start.len < MAGIC_BYTES)
		return false;

	uint32_t magic = bytes[0] | bytes[1] << 8 | bytes[2] << 16 | (uint32_t)bytes[3] << 24;
	return magic == ZSTD_MAGICNUMBER ||
	       (magic & ZSTD_MAGIC_SKIPPABLE_MASK) == ZSTD_MAGIC_SKIPPABLE_START;
}

static size_t step_zstd(struct xt_layer *layer, void *data, size_t capacity)
{
	struct xt_layer *below = layer->below;
	ZSTD_inBuffer in = { below->piece, below->len, below->at };
	ZSTD_outBuffer out = { data, capacity, 0 };
	size_t wanted = ZSTD_decompressStream(layer->decoder, &out, &in);

	below->at = in.pos;
	layer->is_inside_frame = wanted != 0;
	if (!ZSTD_isError(wanted))
		return out.pos;
	xt_layer_end_early(layer, ZSTD_getErrorName(wanted));
	return 0;
}

static ssize_t produce_zstd(struct xt_layer *layer, void *data, size_t capacity,
			    struct xt_error *err)
{
	return produce_by_steps(layer, step_zstd, data, capacity, err);
}

static void release_zstd(void *decoder)
{
	ZSTD_freeDCtx(decoder);
}

bool xt_layer_start_zstd(struct xt_layer *layer)
{
	layer->produce = produce_zstd;
	layer->release = release_zstd;
	layer->decoder = ZSTD_createDCtx();
	if (layer->decoder)
		ZSTD_DCtx_setParameter(layer->decoder, ZSTD_d_windowLogMax,
				       ZSTD_dParam_getBounds(ZSTD_d_windowLogMax).upperBound);
	return layer->decoder;
}

bool xt_begins_gzip(struct xt_span start)
{
	uint8_t unused;
	z_stream stream = { .next_in = start.data, .avail_in = MAGIC_BYTES, .next_out = &unused };

	if (start.len < MAGIC_BYTES || inflateInit2(&stream, GZIP_WINDOW_BITS) != Z_OK)
		return false;

	bool is_accepted = inflate(&stream, Z_NO_FLUSH) == Z_OK;
	inflateEnd(&stream);
	return is_accepted;
}

static size_t step_gzip(struct xt_layer *layer, void *data, size_t capacity)
{
	struct xt_layer *below = layer->below;
	z_stream *stream = layer->decoder;

	if (!layer->is_inside_frame) {
		skip_padding(below);
		if (below->at == below->len)
			return 0;
		inflateReset(stream);
	}
	stream->next_in = below->piece + below->at;
	stream->avail_in = below->len - below->at;
	stream->next_out = data;
	stream->avail_out = capacity;

	int status = inflate(stream, Z_NO_FLUSH);
	below->at = below->len - stream->avail_in;
	layer->is_inside_frame = status != Z_STREAM_END;
	if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR)
		xt_layer_end_early(layer, stream->msg ?: zError(status));
	return capacity - stream->avail_out;
}

static ssize_t produce_gzip(struct xt_layer *layer, void *data, size_t capacity,
			    struct xt_error *err)
{
	return produce_by_steps(layer, step_gzip, data, capacity, err);
}

static void release_gzip(void *decoder)
{
	inflateEnd(decoder);
	free(decoder);
}

bool xt_layer_start_gzip(struct xt_layer *layer)
{
	layer->produce = produce_gzip;
	layer->release = release_gzip;
	layer->decoder = calloc(1, sizeof(z_stream));
	return layer->decoder && inflateInit2(layer->decoder, GZIP_WINDOW_BITS) == Z_OK;
}

struct filter {
	const struct xt_libarchive *lib;
	struct archive *reader;
	struct xt_layer *below;
	bool is_open;
	struct xt_span output; /* what it has decoded, and we have not passed on */
	uint64_t given_bytes;
	ssize_t last_fill; /* what xt_layer_fill() returned */
	struct xt_error *err;
};

static la_ssize_t give_input(XT_UNUSED struct archive *reader, void *context, const void **data)
{
	struct filter *filter = context;
	struct xt_layer *below = filter->below;

	filter->last_fill = xt_layer_fill(below, filter->err);
	if (filter->last_fill < 0)
		return -1;
	*data = below->piece + below->at;
	below->at = below->len;
	filter->given_bytes += filter->last_fill;
	return filter->last_fill;
}

static int decode_block(struct filter *filter)
{
	const struct xt_libarchive *lib = filter->lib;
	struct archive_entry *entry = NULL;
	const void *block = NULL;
	la_int64_t offset = 0;
	size_t len = 0;
	int status = ARCHIVE_OK;

	if (!filter->is_open)
		status = lib->archive_read_open(filter->reader, filter, NULL, give_input, NULL)
				 ?: lib->archive_read_next_header(filter->reader, &entry);
	filter->is_open = true;
	status = status ?: lib->archive_read_data_block(filter->reader, &block, &len, &offset);
	filter->output = (struct xt_span){ block, status ? 0 : len };
	return status;
}

/* libarchive stops in silence where one bzip2 stream is followed by a damaged one. */
static bool has_unread_input(struct filter *filter)
{
	struct xt_layer *below = filter->below;
	uint64_t unread =
		filter->given_bytes - filter->lib->archive_filter_bytes(filter->reader, -1);

	if (unread > below->at)
		return true;
	below->at -= unread;
	while ((filter->last_fill = xt_layer_fill(below, filter->err)) > 0) {
		skip_padding(below);
		if (below->at < below->len)
			return true;
	}
	return false;
}

static ssize_t produce_filtered(struct xt_layer *layer, void *data, size_t capacity,
				struct xt_error *err)
{
	struct filter *filter = layer->decoder;

	filter->err = err;
	while (!filter->output.len && !layer->has_ended) {
		int status = decode_block(filter);
		bool is_followed = status == ARCHIVE_EOF && has_unread_input(filter);

		layer->has_ended = status != ARCHIVE_OK;
		if (filter->last_fill < 0)
			return filter->last_fill;
		if (is_followed)
			xt_layer_end_early(layer, "what follows is not compressed data");
		else if (status < ARCHIVE_OK)
			xt_layer_end_early(layer, filter->last_fill
							  ? xt_libarchive_borrow_cause(
								    filter->lib, filter->reader)
							  : NULL);
	}

	size_t len = xt_min(capacity, filter->output.len);
	if (len) {
		memcpy(data, filter->output.data, len);
		filter->output =
			(struct xt_span){ filter->output.data + len, filter->output.len - len };
	}
	return (ssize_t)len;
}

static void release_filter(void *decoder)
{
	struct filter *filter = decoder;

	if (filter)
		filter->lib->archive_read_free(filter->reader);
	free(filter);
}

bool xt_layer_start_libarchive(struct xt_layer *layer, const struct xt_libarchive *lib)
{
	struct filter *filter = malloc(sizeof(*filter));

	layer->produce = produce_filtered;
	layer->release = release_filter;
	layer->decoder = filter;
	if (filter)
		*filter = (struct filter){ lib,
					   xt_libarchive_create_reader(lib, XT_PACKING_COMPRESSED),
					   layer->below };
	return filter && filter->reader;
}
