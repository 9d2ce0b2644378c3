#include "dom0/store/source.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zstd.h>

#include "formats/base/io.h"

enum {
	PIECE_BYTES = 128 * 1024,
};

/* Copying from the input to the temporary file. */
struct copy {
	struct xt_source *source;
	const struct xt_notes *notes;
	const char *folder;
	int input;
	uint64_t taken_bytes;
	ZSTD_DCtx *decompressor;
	bool is_inside_frame;
	uint8_t piece[PIECE_BYTES];
	uint8_t plain[PIECE_BYTES];
};

static bool begins_zstd(const uint8_t *bytes, size_t len)
{
	if (len < 4)
		return false;

	uint32_t magic = bytes[0] | bytes[1] << 8 | bytes[2] << 16 | (uint32_t)bytes[3] << 24;
	return magic == ZSTD_MAGICNUMBER ||
	       (magic & ZSTD_MAGIC_SKIPPABLE_MASK) == ZSTD_MAGIC_SKIPPABLE_START;
}

/* Fill the piece, unless the input ends first. Returns its length, or -1. */
static ssize_t read_piece(struct copy *copy)
{
	size_t len = 0;

	while (len < sizeof(copy->piece)) {
		ssize_t got = TEMP_FAILURE_RETRY(
			read(copy->input, copy->piece + len, sizeof(copy->piece) - len));

		if (got <= 0)
			return got < 0 ? -1 : (ssize_t)len;
		len += got;
	}
	return (ssize_t)len;
}

static int keep(struct copy *copy, const void *data, size_t len, struct xt_error *err)
{
	if (xt_write_all(copy->source->fd, data, len))
		return XT_FAIL(
			err, EIO, "no-temporary",
			"cannot copy %s to a temporary file in %s: %s; name a folder with more room in TMPDIR",
			copy->source->name, copy->folder, strerror(errno));
	copy->source->size += len;
	return 0;
}

static int decompress_piece(struct copy *copy, size_t len, struct xt_error *err)
{
	ZSTD_inBuffer in = { copy->piece, len, 0 };
	ZSTD_outBuffer out = { copy->plain, sizeof(copy->plain), 0 };
	int result = 0;

	while (result == 0 &&
	       (in.pos < in.size || (copy->is_inside_frame && out.pos == out.size))) {
		out.pos = 0;
		size_t wanted = ZSTD_decompressStream(copy->decompressor, &out, &in);
		if (ZSTD_isError(wanted)) {
			xt_note(copy->notes, "damaged",
				"%s: the compressed data is damaged near byte %" PRIu64
				" (%s); reading what comes before, of which the last frame may be wrong",
				copy->source->name, copy->taken_bytes + in.pos,
				ZSTD_getErrorName(wanted));
			copy->source->lacks_end = true;
			break;
		}
		copy->is_inside_frame = wanted != 0;
		result = keep(copy, out.dst, out.pos, err);
	}
	return result;
}

static int copy_all(struct copy *copy, const struct xt_progress *progress, struct xt_error *err)
{
	ssize_t len = read_piece(copy);
	int result = 0;

	if (len > 0 && begins_zstd(copy->piece, len)) {
		copy->source->was_compressed = true;
		copy->decompressor = ZSTD_createDCtx();
		if (!copy->decompressor)
			return XT_FAIL_MEMORY(err);
	}
	for (; len > 0; len = read_piece(copy)) {
		result = copy->decompressor ? decompress_piece(copy, len, err)
					    : keep(copy, copy->piece, len, err);
		if (result || copy->source->lacks_end)
			return result;
		copy->taken_bytes += len;
		xt_progress_report(progress, "copying", copy->taken_bytes, 0);
	}
	if (len < 0)
		return XT_FAIL_ERRNO(err, "cannot-read", "cannot read %s", copy->source->name);
	copy->source->lacks_end = copy->is_inside_frame;
	if (copy->is_inside_frame)
		xt_note(copy->notes, "cut-short",
			"%s ends at byte %" PRIu64
			", in the middle of a compressed frame; reading what comes before",
			copy->source->name, copy->taken_bytes);
	return 0;
}

static int create_temporary(struct copy *copy, struct xt_error *err)
{
	const char *chosen = getenv("TMPDIR");
	char path[PATH_MAX];

	/* /tmp is often in memory, and a trace may be larger than that. */
	copy->folder = chosen && *chosen ? chosen : "/var/tmp";
	snprintf(path, sizeof(path), "%s/xentrail-XXXXXX", copy->folder);
	copy->source->fd = mkostemp(path, O_CLOEXEC);
	if (copy->source->fd < 0)
		return XT_FAIL(
			err, EIO, "no-temporary",
			"reading %s needs a temporary file, and %s cannot take one: %s; name another folder in TMPDIR",
			copy->source->name, copy->folder, strerror(errno));
	unlink(path);
	return 0;
}

static int copy_to_temporary(struct xt_source *source, const struct xt_notes *notes,
			     const struct xt_progress *progress, struct xt_error *err)
{
	struct copy *copy = calloc(1, sizeof(*copy));
	if (!copy)
		return XT_FAIL_MEMORY(err);

	copy->source = source;
	copy->notes = notes;
	copy->input = source->fd;
	int result = create_temporary(copy, err);
	if (result == 0)
		result = copy_all(copy, progress, err);
	ZSTD_freeDCtx(copy->decompressor);
	close(copy->input);
	free(copy);
	return result;
}

static bool use_in_place(struct xt_source *source, const struct stat *file)
{
	uint8_t first[4];
	off_t start = S_ISREG(file->st_mode) ? lseek(source->fd, 0, SEEK_CUR) : -1;

	if (start < 0 || start > file->st_size ||
	    (xt_pread_all(source->fd, first, sizeof(first), start) == 0 &&
	     begins_zstd(first, sizeof(first))))
		return false;
	source->start = start;
	source->size = file->st_size - start;
	return true;
}

int xt_source_open(struct xt_source *source, const char *path, const struct xt_notes *notes,
		   const struct xt_progress *progress, struct xt_error *err)
{
	bool is_stdin = strcmp(path, "-") == 0;
	struct stat file;
	int result = 0;

	*source = (struct xt_source){
		.name = is_stdin ? "stdin" : path,
		.fd = is_stdin ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
			       : open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY),
	};
	if (source->fd < 0 && errno == EACCES)
		result = XT_FAIL(
			err, EACCES, "cannot-open",
			"cannot open %s: %s; captures are private to the user who recorded them, so use sudo or chown",
			source->name, strerror(errno));
	else if (source->fd < 0 || fstat(source->fd, &file))
		result = XT_FAIL_ERRNO(err, "cannot-open", "cannot open %s", source->name);
	else if (S_ISDIR(file.st_mode))
		result = XT_FAIL(err, EISDIR, "not-a-trace", "%s is a folder; name a capture file",
				 source->name);
	else if (isatty(source->fd))
		result = XT_FAIL(err, ENOTTY, "terminal",
				 "%s is a terminal; name a capture file, or pipe one in",
				 source->name);
	else if (!use_in_place(source, &file))
		result = copy_to_temporary(source, notes, progress, err);
	if (result)
		xt_source_close(source);
	return result;
}

void xt_source_close(struct xt_source *source)
{
	xt_close(&source->fd);
}

int xt_source_read(const struct xt_source *source, void *data, size_t len, uint64_t offset,
		   struct xt_error *err)
{
	if (xt_pread_all(source->fd, data, len, source->start + offset) == 0)
		return 0;
	if (errno == ENODATA)
		return XT_FAIL(err, EIO, "changed",
			       "%s became shorter while it was being read; try again on a copy",
			       source->name);
	return XT_FAIL_ERRNO(err, "cannot-read", "cannot read %s at byte %" PRIu64, source->name,
			     offset);
}
