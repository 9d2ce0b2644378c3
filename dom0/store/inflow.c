#include "dom0/store/inflow.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zstd.h>

enum {
	MAGIC_BYTES = 4,
	PIECE_BYTES = 128 * 1024,
};

struct xt_inflow {
	int fd;
	const char *name;
	const struct xt_notes *notes;
	struct xt_inflow_state state;
	bool has_begun;
	bool may_hold_output; /* the decompressor filled all the room that it last had */
	ZSTD_DCtx *decompressor;
	ZSTD_inBuffer ahead;
	uint8_t piece[PIECE_BYTES];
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

bool xt_begins_zstd(struct xt_span start)
{
	const uint8_t *bytes = start.data;

	if (start.len < MAGIC_BYTES)
		return false;

	uint32_t magic = bytes[0] | bytes[1] << 8 | bytes[2] << 16 | (uint32_t)bytes[3] << 24;
	return magic == ZSTD_MAGICNUMBER ||
	       (magic & ZSTD_MAGIC_SKIPPABLE_MASK) == ZSTD_MAGIC_SKIPPABLE_START;
}

struct xt_inflow *xt_inflow_create(int fd, const char *name, const struct xt_notes *notes)
{
	struct xt_inflow *inflow = calloc(1, sizeof(*inflow));

	if (inflow) {
		inflow->fd = fd;
		inflow->name = name;
		inflow->notes = notes;
		inflow->ahead.src = inflow->piece;
	}
	return inflow;
}

void xt_inflow_destroy(struct xt_inflow *inflow)
{
	if (inflow)
		ZSTD_freeDCtx(inflow->decompressor);
	free(inflow);
}

static ssize_t read_some(struct xt_inflow *inflow, void *data, size_t len, struct xt_error *err)
{
	ssize_t got = read(inflow->fd, data, len);

	if (got >= 0)
		return got;
	return errno == EINTR ? XT_FAIL(err, EINTR, "interrupted", "interrupted by a signal")
			      : XT_FAIL_ERRNO(err, "cannot-read", "cannot read %s", inflow->name);
}

static int begin(struct xt_inflow *inflow, struct xt_error *err)
{
	ZSTD_inBuffer *ahead = &inflow->ahead;

	for (ssize_t got = 1; got && ahead->size < MAGIC_BYTES; ahead->size += got) {
		got = read_some(inflow, inflow->piece + ahead->size, PIECE_BYTES - ahead->size,
				err);
		if (got < 0)
			return (int)got;
	}
	inflow->has_begun = true;
	if (!xt_begins_zstd((struct xt_span){ inflow->piece, ahead->size }))
		return 0;
	inflow->state.is_compressed = true;
	inflow->decompressor = ZSTD_createDCtx();
	return inflow->decompressor ? 0 : XT_FAIL_MEMORY(err);
}

static ssize_t read_plain(struct xt_inflow *inflow, void *data, size_t capacity,
			  struct xt_error *err)
{
	ZSTD_inBuffer *ahead = &inflow->ahead;
	ssize_t len = (ssize_t)xt_min(capacity, ahead->size - ahead->pos);

	memcpy(data, inflow->piece + ahead->pos, len);
	ahead->pos += len;
	if (!len)
		len = read_some(inflow, data, capacity, err);
	if (len > 0)
		inflow->state.taken_bytes += len;
	return len;
}

static void decompress(struct xt_inflow *inflow, ZSTD_outBuffer *out)
{
	struct xt_inflow_state *state = &inflow->state;
	size_t before = inflow->ahead.pos;
	size_t wanted = ZSTD_decompressStream(inflow->decompressor, out, &inflow->ahead);

	state->taken_bytes += inflow->ahead.pos - before;
	state->is_inside_frame = wanted != 0;
	inflow->may_hold_output = state->is_inside_frame && out->pos == out->size;
	if (!ZSTD_isError(wanted))
		return;
	xt_note(inflow->notes, "damaged",
		"%s: the compressed data is damaged near byte %" PRIu64
		" (%s); reading what comes before, of which the last frame may be wrong",
		inflow->name, state->taken_bytes, ZSTD_getErrorName(wanted));
	state->lacks_end = true;
	out->pos = 0;
}

static ssize_t read_compressed(struct xt_inflow *inflow, void *data, size_t capacity,
			       struct xt_error *err)
{
	struct xt_inflow_state *state = &inflow->state;
	ZSTD_outBuffer out = { data, capacity, 0 };

	while (!out.pos && !state->lacks_end) {
		if (inflow->ahead.pos < inflow->ahead.size || inflow->may_hold_output) {
			decompress(inflow, &out);
			continue;
		}

		ssize_t got = read_some(inflow, inflow->piece, PIECE_BYTES, err);
		if (got < 0 || (!got && !state->is_inside_frame))
			return got;
		inflow->ahead = (ZSTD_inBuffer){ inflow->piece, got, 0 };
		state->lacks_end = !got;
		if (!got)
			xt_note(inflow->notes, "cut-short",
				"%s ends at byte %" PRIu64
				", in the middle of a compressed frame; reading what comes before",
				inflow->name, state->taken_bytes);
	}
	return (ssize_t)out.pos;
}

ssize_t xt_inflow_read(struct xt_inflow *inflow, void *data, size_t capacity, struct xt_error *err)
{
	int result = inflow->has_begun ? 0 : begin(inflow, err);

	if (result)
		return result;
	return inflow->state.is_compressed ? read_compressed(inflow, data, capacity, err)
					   : read_plain(inflow, data, capacity, err);
}

const struct xt_inflow_state *xt_inflow_borrow_state(const struct xt_inflow *inflow)
{
	return &inflow->state;
}
