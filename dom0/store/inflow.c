#include "dom0/store/inflow.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "dom0/store/layer.h"
#include "formats/base/fingerprint.h"
#include "formats/xentrace/form.h"

enum {
	MAGIC_BYTES = 4,
	/* A tar has no mark but its first header, which is this long. */
	SAMPLE_BYTES = 512,
	MAX_COMPRESSIONS = 4,
};

struct xt_inflow {
	int fd;
	const char *name;
	const struct xt_notes *notes;
	struct xt_inflow_state state;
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
	struct xt_inflow *inflow = layer->inflow;
	ssize_t got = read(inflow->fd, data, capacity);

	if (got < 0)
		return errno == EINTR
			       ? XT_FAIL(err, EINTR, "interrupted", "interrupted by a signal")
			       : XT_FAIL_ERRNO(err, "cannot-read", "cannot read %s", inflow->name);
	if (!got && inflow->is_regular && !xt_file_version_holds(&inflow->version, inflow->fd))
		return xt_fail_changed(inflow->name, err);
	inflow->read_bytes += got;
	return got;
}

struct xt_inflow *xt_inflow_create(int fd, const char *name, const struct xt_notes *notes)
{
	struct xt_inflow *inflow = calloc(1, sizeof(*inflow));
	struct stat file;

	if (!inflow)
		return NULL;
	inflow->fd = fd;
	inflow->name = name;
	inflow->notes = notes;
	inflow->start = lseek(fd, 0, SEEK_CUR);
	inflow->is_regular = inflow->start >= 0 && fstat(fd, &file) == 0 && S_ISREG(file.st_mode) &&
			     xt_file_version_take(&inflow->version, fd, &file) == 0;
	inflow->file.inflow = inflow;
	inflow->file.produce = read_file;
	inflow->top = &inflow->file;
	return inflow;
}

void xt_inflow_destroy(struct xt_inflow *inflow)
{
	while (inflow && inflow->top != &inflow->file) {
		struct xt_layer *layer = inflow->top;

		inflow->top = layer->below;
		if (layer->release)
			layer->release(layer->decoder);
		free(layer);
	}
	free(inflow);
}

static uint64_t count_taken(const struct xt_inflow *inflow)
{
	return inflow->read_bytes - (inflow->file.len - inflow->file.at);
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
	struct xt_inflow *inflow = layer->inflow;
	/* The layers above the first that ends early are cut by it. */
	bool is_news = inflow->notes && !inflow->state.lacks_end;

	layer->has_ended = true;
	inflow->state.lacks_end = true;
	if (is_news && cause)
		xt_note(inflow->notes, "damaged",
			"%s: the compressed data is damaged at or before byte %" PRIu64
			" (%s); reading what comes before, of which some may be wrong",
			inflow->name, count_taken(inflow), cause);
	else if (is_news)
		xt_note(inflow->notes, "cut-short",
			"%s ends at byte %" PRIu64
			", in the middle of its compressed data; reading what comes before",
			inflow->name, count_taken(inflow));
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
static int ask_libarchive(struct xt_inflow *inflow, struct xt_error *err)
{
	struct xt_error absence;

	if (xt_libarchive_load(&inflow->lib, &absence)) {
		if (inflow->notes)
			xt_note(inflow->notes, absence.tag, "%s may be packed, but %s",
				inflow->name, absence.text);
		return 0;
	}

	int result = look_ahead(inflow->top, SAMPLE_BYTES, err);
	if (result)
		return result;
	result = xt_libarchive_identify(&inflow->lib, borrow_sample(inflow->top));
	return result < 0 ? XT_FAIL_MEMORY(err) : result;
}

static int add_layer(struct xt_inflow *inflow, bool is_zstd, bool is_gzip, struct xt_error *err)
{
	if (inflow->compressions == MAX_COMPRESSIONS)
		return XT_FAIL(err, E2BIG, "limit",
			       "%s is compressed more than the limit of %d times; unpack it first",
			       inflow->name, MAX_COMPRESSIONS);

	struct xt_layer *layer = calloc(1, sizeof(*layer));
	if (!layer)
		return XT_FAIL_MEMORY(err);
	layer->inflow = inflow;
	layer->below = inflow->top;
	inflow->top = layer;
	if (!inflow->compressions++)
		inflow->is_zstd = is_zstd;

	bool has_started = is_zstd   ? xt_layer_start_zstd(layer)
			   : is_gzip ? xt_layer_start_gzip(layer)
				     : xt_layer_start_libarchive(layer, &inflow->lib);
	return has_started ? 0 : XT_FAIL_MEMORY(err);
}

/* Add a layer if what the top one gives is compressed; else the inflow has begun. */
static int identify_top(struct xt_inflow *inflow, struct xt_error *err)
{
	int result = look_ahead(inflow->top, MAGIC_BYTES, err);
	if (result)
		return result;

	struct xt_span sample = borrow_sample(inflow->top);
	bool is_plain = sample.len < MAGIC_BYTES || xt_form_begins_with_window(sample);
	bool is_zstd = xt_begins_zstd(sample);
	bool is_gzip = !is_plain && xt_begins_gzip(sample);
	int packing = is_plain		   ? 0
		      : is_zstd || is_gzip ? XT_PACKING_COMPRESSED
					   : ask_libarchive(inflow, err);
	if (packing < 0)
		return packing;
	if (packing == XT_PACKING_COMPRESSED)
		return add_layer(inflow, is_zstd, is_gzip, err);
	inflow->has_begun = true;
	inflow->state.is_archive = packing == XT_PACKING_ARCHIVE;
	inflow->state.is_compressed = inflow->compressions;
	inflow->state.can_seek = inflow->is_regular && !inflow->compressions;
	return 0;
}

int xt_inflow_begin(struct xt_inflow *inflow, struct xt_error *err)
{
	int result = 0;

	while (result == 0 && !inflow->has_begun)
		result = identify_top(inflow, err);
	return result;
}

int xt_inflow_resume(struct xt_inflow *inflow, struct xt_error *err)
{
	inflow->has_begun = true;
	return add_layer(inflow, true, false, err);
}

ssize_t xt_inflow_read(struct xt_inflow *inflow, void *data, size_t capacity, struct xt_error *err)
{
	int result = xt_inflow_begin(inflow, err);
	if (result)
		return result;

	struct xt_layer *top = inflow->top;
	ssize_t len = (ssize_t)xt_min(capacity, top->len - top->at);
	memcpy(data, top->piece + top->at, len);
	top->at += len;
	if (!len)
		len = top->produce(top, data, capacity, err);
	inflow->state.taken_bytes = count_taken(inflow);
	inflow->state.can_resume = inflow->compressions == 1 && inflow->is_zstd &&
				   !top->is_inside_frame && top->at == top->len;
	return len;
}

int64_t xt_inflow_seek(struct xt_inflow *inflow, int64_t offset, int whence)
{
	int64_t origin = whence == SEEK_CUR   ? (int64_t)count_taken(inflow)
			 : whence == SEEK_END ? (int64_t)inflow->version.size - inflow->start
					      : 0;

	if (__builtin_add_overflow(offset, origin + inflow->start, &offset) ||
	    offset < inflow->start || lseek(inflow->fd, offset, SEEK_SET) < 0)
		return -1;
	inflow->file.at = inflow->file.len;
	inflow->read_bytes = offset - inflow->start;
	return offset - inflow->start;
}

const struct xt_inflow_state *xt_inflow_borrow_state(const struct xt_inflow *inflow)
{
	return &inflow->state;
}

int xt_inflow_refuse_archive(const struct xt_inflow *inflow, struct xt_error *err)
{
	return XT_FAIL(err, EISDIR, "archive",
		       "%s is an archive, where a capture belongs; unpack it, or name it by itself",
		       inflow->name);
}
