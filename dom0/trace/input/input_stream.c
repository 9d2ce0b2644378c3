#include "dom0/trace/input/input_stream.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "dom0/trace/input/input_layer.h"
#include "formats/base/fingerprint.h"
#include "formats/xentrace/format_variant.h"

enum {
	MAGIC_BYTES = 4,
	/* A tar has no mark but its first header, which is this long. */
	SAMPLE_BYTES = 512,
	MAX_COMPRESSIONS = 4,
};

struct xt_input_stream {
	int fd;
	const char *name;
	const struct xt_notes *notes;
	struct xt_input_stream_state state;
	bool has_begun;
	bool is_regular;
	off_t start; /* these two are of a regular file */
	struct xt_file_version version;
	uint64_t read_bytes;
	struct xt_libarchive lib;
	unsigned int compressions;
	bool is_zstd; /* the first of them */
	struct xt_layer *top;
	struct xt_layer file;
};

int xt_trace_file_open(const char *path, const char **name, struct xt_error *err)
{
	bool is_stdin = strcmp(path, "-") == 0;
	int fd = is_stdin ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
			  : open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	struct stat file;
	int result = fd;

	*name = is_stdin ? "stdin" : path;
	if (fd < 0 && errno == EACCES)
		result = XT_FAIL(
			err, EACCES, "cannot-open",
			"cannot open %s: %s; captures are private to the user who recorded them, so use sudo or chown",
			*name, strerror(errno));
	else if (fd < 0 || fstat(fd, &file))
		result = XT_FAIL_ERRNO(err, "cannot-open", "cannot open %s", *name);
	else if (S_ISDIR(file.st_mode))
		result = XT_FAIL(err, EISDIR, "not-a-trace", "%s is a folder; name a capture file",
				 *name);
	else if (isatty(fd))
		result = XT_FAIL(err, ENOTTY, "terminal",
				 "%s is a terminal; name a capture file, or pipe one in", *name);
	if (result < 0 && fd >= 0)
		close(fd);
	return result;
}

int xt_fail_changed(const char *name, struct xt_error *err)
{
	return XT_FAIL(
		err, EIO, "changed",
		"%s was changed, moved or removed while it was being read, so the output is not to be trusted; try again",
		name);
}

static ssize_t read_file(struct xt_layer *layer, void *data, size_t capacity, struct xt_error *err)
{
	struct xt_input_stream *input = layer->input;
	ssize_t got = read(input->fd, data, capacity);

	if (got < 0)
		return errno == EINTR
			       ? XT_FAIL(err, EINTR, "interrupted", "interrupted by a signal")
			       : XT_FAIL_ERRNO(err, "cannot-read", "cannot read %s", input->name);
	if (!got && input->is_regular && !xt_file_version_holds(&input->version, input->fd))
		return xt_fail_changed(input->name, err);
	input->read_bytes += got;
	return got;
}

struct xt_input_stream *xt_input_stream_create(int fd, const char *name,
					       const struct xt_notes *notes)
{
	struct xt_input_stream *input = calloc(1, sizeof(*input));
	struct stat file;

	if (!input)
		return NULL;
	input->fd = fd;
	input->name = name;
	input->notes = notes;
	input->start = lseek(fd, 0, SEEK_CUR);
	input->is_regular = input->start >= 0 && fstat(fd, &file) == 0 && S_ISREG(file.st_mode) &&
			    xt_file_version_take(&input->version, fd, &file) == 0;
	input->file.input = input;
	input->file.produce = read_file;
	input->top = &input->file;
	return input;
}

void xt_input_stream_destroy(struct xt_input_stream *input)
{
	while (input && input->top != &input->file) {
		struct xt_layer *layer = input->top;

		input->top = layer->below;
		if (layer->release)
			layer->release(layer->decoder);
		free(layer);
	}
	free(input);
}

static uint64_t count_taken(const struct xt_input_stream *input)
{
	return input->read_bytes - (input->file.len - input->file.at);
}

ssize_t xt_layer_fill(struct xt_layer *layer, struct xt_error *err)
{
	if (layer->at == layer->len) {
		ssize_t got = layer->produce(layer, layer->piece, sizeof(layer->piece), err);

		if (got <= 0)
			return got;
		layer->at = 0;
		layer->len = got;
	}
	return (ssize_t)(layer->len - layer->at);
}

void xt_layer_end_early(struct xt_layer *layer, const char *cause)
{
	struct xt_input_stream *input = layer->input;
	/* Report only the lowest layer that ends early: those above it end because it did. */
	bool is_news = input->notes && !input->state.lacks_end;

	layer->has_ended = true;
	input->state.lacks_end = true;
	if (is_news && cause)
		xt_note(input->notes, "damaged",
			"%s: the compressed data is damaged at or before byte %" PRIu64
			" (%s); reading what comes before, of which some may be wrong",
			input->name, count_taken(input), cause);
	else if (is_news)
		xt_note(input->notes, "cut-short",
			"%s ends at byte %" PRIu64
			", in the middle of its compressed data; reading what comes before",
			input->name, count_taken(input));
}

/* Have at least @len bytes in the piece of a new layer, or all that there are. */
static int look_ahead(struct xt_layer *layer, size_t len, struct xt_error *err)
{
	for (ssize_t got = 1; got && layer->len < len; layer->len += got) {
		got = layer->produce(layer, layer->piece + layer->len,
				     sizeof(layer->piece) - layer->len, err);
		if (got < 0)
			return (int)got;
	}
	return 0;
}

static struct xt_span borrow_sample(const struct xt_layer *layer)
{
	return (struct xt_span){ layer->piece, xt_min(layer->len, SAMPLE_BYTES) };
}

/* Without libarchive, a capture of an old form or with a damaged start must still be read. */
static int ask_libarchive(struct xt_input_stream *input, struct xt_error *err)
{
	struct xt_error absence;

	if (xt_libarchive_load(&input->lib, &absence)) {
		if (input->notes)
			xt_note(input->notes, absence.tag, "%s may be packed, but %s", input->name,
				absence.text);
		return 0;
	}

	int result = look_ahead(input->top, SAMPLE_BYTES, err);
	if (result)
		return result;
	result = xt_libarchive_identify(&input->lib, borrow_sample(input->top));
	return result < 0 ? XT_FAIL_MEMORY(err) : result;
}

static int add_layer(struct xt_input_stream *input, bool is_zstd, bool is_gzip,
		     struct xt_error *err)
{
	if (input->compressions == MAX_COMPRESSIONS)
		return XT_FAIL(err, E2BIG, "limit",
			       "%s is compressed more than the limit of %d times; unpack it first",
			       input->name, MAX_COMPRESSIONS);

	struct xt_layer *layer = calloc(1, sizeof(*layer));
	if (!layer)
		return XT_FAIL_MEMORY(err);
	layer->input = input;
	layer->below = input->top;
	input->top = layer;
	if (!input->compressions++)
		input->is_zstd = is_zstd;

	bool has_started = is_zstd   ? xt_layer_start_zstd(layer)
			   : is_gzip ? xt_layer_start_gzip(layer)
				     : xt_layer_start_libarchive(layer, &input->lib);
	return has_started ? 0 : XT_FAIL_MEMORY(err);
}

/* Add a layer if what the top one gives is compressed; else the input stream has begun. */
static int identify_top(struct xt_input_stream *input, struct xt_error *err)
{
	int result = look_ahead(input->top, MAGIC_BYTES, err);
	if (result)
		return result;

	struct xt_span sample = borrow_sample(input->top);
	bool is_plain = sample.len < MAGIC_BYTES || xt_format_variant_begins_with_window(sample);
	bool is_zstd = xt_begins_zstd(sample);
	bool is_gzip = !is_plain && xt_begins_gzip(sample);
	int packing = is_plain		   ? 0
		      : is_zstd || is_gzip ? XT_PACKING_COMPRESSED
					   : ask_libarchive(input, err);
	if (packing < 0)
		return packing;
	if (packing == XT_PACKING_COMPRESSED)
		return add_layer(input, is_zstd, is_gzip, err);
	input->has_begun = true;
	input->state.is_archive = packing == XT_PACKING_ARCHIVE;
	input->state.is_compressed = input->compressions;
	input->state.can_seek = input->is_regular && !input->compressions;
	return 0;
}

int xt_input_stream_begin(struct xt_input_stream *input, struct xt_error *err)
{
	int result = 0;

	while (result == 0 && !input->has_begun)
		result = identify_top(input, err);
	return result;
}

int xt_input_stream_resume(struct xt_input_stream *input, struct xt_error *err)
{
	input->has_begun = true;
	return add_layer(input, true, false, err);
}

ssize_t xt_input_stream_read(struct xt_input_stream *input, void *data, size_t capacity,
			     struct xt_error *err)
{
	int result = xt_input_stream_begin(input, err);
	if (result)
		return result;

	struct xt_layer *top = input->top;
	ssize_t len = (ssize_t)xt_min(capacity, top->len - top->at);
	memcpy(data, top->piece + top->at, len);
	top->at += len;
	if (!len)
		len = top->produce(top, data, capacity, err);
	input->state.taken_bytes = count_taken(input);
	input->state.can_resume = input->compressions == 1 && input->is_zstd &&
				  !top->is_inside_frame && top->at == top->len;
	return len;
}

int64_t xt_input_stream_seek(struct xt_input_stream *input, int64_t offset, int whence)
{
	int64_t origin = whence == SEEK_CUR   ? (int64_t)count_taken(input)
			 : whence == SEEK_END ? (int64_t)input->version.size - input->start
					      : 0;

	if (__builtin_add_overflow(offset, origin + input->start, &offset) ||
	    offset < input->start || lseek(input->fd, offset, SEEK_SET) < 0)
		return -1;
	input->file.at = input->file.len;
	input->read_bytes = offset - input->start;
	return offset - input->start;
}

const struct xt_input_stream_state *
xt_input_stream_borrow_state(const struct xt_input_stream *input)
{
	return &input->state;
}

int xt_input_stream_refuse_archive(const struct xt_input_stream *input, struct xt_error *err)
{
	return XT_FAIL(err, EISDIR, "archive",
		       "%s is an archive, where a capture belongs; unpack it, or name it by itself",
		       input->name);
}
