#include "dom0/trace/input/source.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "dom0/trace/input/input_stream.h"
#include "dom0/trace/input/scratch.h"
#include "formats/base/buffer.h"
#include "formats/base/io.h"

enum {
	PIECE_BYTES = 128 * 1024,
	FORM_STEP = XT_LEGACY_V3_NARROW_BYTES * XT_LEGACY_V3_WIDE_BYTES,
	LONGEST_FORM_STEP = XT_FORMAT_VARIANT_SAMPLE_BYTES / FORM_STEP * FORM_STEP,
	FORM_SEARCH_BYTES = 2 * 1024 * 1024,
	MIN_BLOCK_BYTES = 1024 * 1024,
};

/* From the file to its copy. */
struct copying {
	struct xt_source *source;
	struct xt_input_stream *input;
	uint8_t *piece;
	uint64_t offset;
};

int xt_source_open(struct xt_source *source, const char *path, struct xt_error *err)
{
	*source = (struct xt_source){ .copy_fd = -1 };
	source->file_fd = xt_trace_file_open(path, &source->name, err);
	if (source->file_fd < 0)
		return source->file_fd;
	if (fstat(source->file_fd, &source->file))
		return XT_FAIL_ERRNO(err, "cannot-open", "cannot open %s", source->name);

	/* A read error is ignored here. The scan will meet it again and report it. */
	if (S_ISREG(source->file.st_mode))
		xt_file_version_take(&source->version, source->file_fd, &source->file);

	off_t start = S_ISREG(source->file.st_mode) ? lseek(source->file_fd, 0, SEEK_CUR) : 0;
	source->start = start < 0 ? 0 : xt_min(start, source->file.st_size);
	return 0;
}

void xt_source_close(struct xt_source *source)
{
	xt_close(&source->file_fd);
	xt_close(&source->copy_fd);
	free(source->blocks);
	free(source->is_block_copied);
}

int xt_source_create_copy(const struct xt_source *source, struct xt_error *err)
{
	return xt_temporary_create(source->name, err);
}

int xt_source_write_copy(const struct xt_source *source, int fd, struct xt_span bytes,
			 uint64_t offset, struct xt_error *err)
{
	return xt_temporary_write(fd, bytes, offset, offset, source->name, err);
}

static int begin_copying(struct copying *copying, const struct xt_notes *notes,
			 struct xt_error *err)
{
	copying->input =
		xt_input_stream_create(copying->source->file_fd, copying->source->name, notes);
	copying->piece = malloc(PIECE_BYTES);
	return copying->input && copying->piece ? 0 : XT_FAIL_MEMORY(err);
}

static void end_copying(struct copying *copying)
{
	xt_input_stream_destroy(copying->input);
	free(copying->piece);
}

/* Returns 1 if it copied something, 0 at the end, or an error. */
static int copy_piece(struct copying *copying, uint64_t max_bytes, struct xt_error *err)
{
	struct xt_source *source = copying->source;
	ssize_t len = 0;

	do
		len = xt_input_stream_read(copying->input, copying->piece,
					   xt_min(max_bytes, PIECE_BYTES), err);
	while (len == -EINTR);
	if (len <= 0)
		return (int)len;
	if (xt_source_write_copy(source, source->copy_fd, (struct xt_span){ copying->piece, len },
				 copying->offset, err))
		return -EIO;
	copying->offset += len;
	return 1;
}

static int note_block(struct xt_source *source, uint64_t packed_offset, uint64_t plain_offset)
{
	size_t count = source->block_count;

	if (count && plain_offset - source->blocks[count - 1].plain_offset < MIN_BLOCK_BYTES)
		return 0;

	struct xt_block *block = xt_array_grow(&source->blocks, count, sizeof(*block));
	if (!block)
		return -ENOMEM;
	*block = (struct xt_block){ packed_offset, plain_offset };
	source->block_count++;
	return 0;
}

static int copy_all(struct copying *copying, const struct xt_progress *progress,
		    struct xt_error *err)
{
	const struct xt_input_stream_state *state = xt_input_stream_borrow_state(copying->input);
	struct xt_source *source = copying->source;
	int result = 1;

	while (result == 1) {
		if (state->is_compressed && (state->can_resume || !copying->offset) &&
		    note_block(source, state->taken_bytes, copying->offset))
			return XT_FAIL_MEMORY(err);
		result = copy_piece(copying, PIECE_BYTES, err);
		xt_progress_report(progress, "copying", state->taken_bytes, 0);
	}
	source->size = copying->offset;
	source->was_compressed = state->is_compressed;
	source->lacks_end = state->lacks_end;
	return result;
}

static int measure_or_copy(struct copying *copying, const struct xt_progress *progress,
			   struct xt_error *err)
{
	const struct xt_input_stream_state *state = xt_input_stream_borrow_state(copying->input);
	struct xt_source *source = copying->source;

	int result = xt_input_stream_begin(copying->input, err);
	if (result)
		return result;
	if (state->is_archive)
		return xt_input_stream_refuse_archive(copying->input, err);
	if (state->can_seek) {
		source->size = source->file.st_size - source->start;
		/* stdin may be shared with the next command. */
		lseek(source->file_fd, (off_t)source->start, SEEK_SET);
		return 0;
	}
	source->copy_fd = xt_source_create_copy(source, err);
	return source->copy_fd < 0 ? -EIO : copy_all(copying, progress, err);
}

/* The start may be damaged, so we look ever further on, at offsets where an old record begins. */
static int detect_form(struct xt_source *source, struct xt_error *err)
{
	uint8_t *sample = malloc(XT_FORMAT_VARIANT_SAMPLE_BYTES);
	int result = sample ? 0 : XT_FAIL_MEMORY(err);

	for (uint64_t at = 0; result == 0 && at < xt_min(source->size, FORM_SEARCH_BYTES);
	     at += xt_max(xt_min(at, LONGEST_FORM_STEP), FORM_STEP)) {
		struct xt_span span = { sample,
					xt_min(source->size - at, XT_FORMAT_VARIANT_SAMPLE_BYTES) };

		result = xt_source_read(source, sample, span.len, at, err);
		if (result == 0)
			source->form = xt_format_variant_detect(span);
		if (result == 0 && (xt_format_variant_describe(source->form) ||
				    xt_format_variant_has_window(span)))
			break;
	}
	free(sample);
	return result;
}

int xt_source_explore(struct xt_source *source, const struct xt_notes *notes,
		      const struct xt_progress *progress, struct xt_error *err)
{
	struct copying copying = { .source = source };

	int result = begin_copying(&copying, notes, err);
	if (result == 0)
		result = measure_or_copy(&copying, progress, err);
	end_copying(&copying);
	if (result == 0 && source->lacks_end && !source->size)
		return XT_FAIL(err, ENODATA, "empty",
			       "nothing of %s comes before that; ask for another copy",
			       source->name);
	return result ?: detect_form(source, err);
}

int xt_source_resume(struct xt_source *source, struct xt_error *err)
{
	source->was_compressed = source->block_count;
	if (!source->was_compressed)
		return 0;
	source->is_block_copied = calloc(source->block_count, sizeof(bool));
	return source->is_block_copied ? 0 : XT_FAIL_MEMORY(err);
}

int xt_source_fail_changed(const struct xt_source *source, struct xt_error *err)
{
	return xt_fail_changed(source->name, err);
}

int xt_source_check_unchanged(const struct xt_source *source, struct xt_error *err)
{
	/* Once the file is copied in full, a later change to it does no harm. */
	bool needs_file =
		S_ISREG(source->file.st_mode) && (source->copy_fd < 0 || source->is_block_copied);

	return needs_file && !xt_file_version_holds(&source->version, source->file_fd)
		       ? xt_source_fail_changed(source, err)
		       : 0;
}

static int copy_block(struct xt_source *source, size_t number, struct xt_error *err)
{
	const struct xt_block *block = &source->blocks[number];
	uint64_t end = number + 1 < source->block_count ? block[1].plain_offset : source->size;
	struct copying copying = { .source = source, .offset = block->plain_offset };

	if (source->copy_fd < 0)
		source->copy_fd = xt_source_create_copy(source, err);
	if (source->copy_fd < 0)
		return -EIO;
	if (lseek(source->file_fd, (off_t)block->packed_offset, SEEK_SET) < 0)
		return xt_source_fail_changed(source, err);

	/* The frames were whole when they were counted, so any fault now is a change. */
	int result = begin_copying(&copying, NULL, err);
	if (result == 0 && number)
		result = xt_input_stream_resume(copying.input, err);
	while (result >= 0 && copying.offset < end)
		result = copy_piece(&copying, end - copying.offset, err)
				 ?: xt_source_fail_changed(source, err);
	end_copying(&copying);
	source->is_block_copied[number] = result >= 0;
	return result < 0 ? result : 0;
}

static int copy_blocks(struct xt_source *source, uint64_t offset, uint64_t end,
		       struct xt_error *err)
{
	size_t first = 0;

	for (size_t beyond = source->block_count; first + 1 < beyond;) {
		size_t middle = first + (beyond - first) / 2;

		if (source->blocks[middle].plain_offset <= offset)
			first = middle;
		else
			beyond = middle;
	}
	for (size_t i = first; i < source->block_count && source->blocks[i].plain_offset < end;
	     i++) {
		if (!source->is_block_copied[i] && copy_block(source, i, err))
			return -EIO;
	}
	return 0;
}

int xt_source_read(struct xt_source *source, void *data, size_t len, uint64_t offset,
		   struct xt_error *err)
{
	if (source->is_block_copied) {
		pthread_mutex_lock(&source->copying);
		int result = copy_blocks(source, offset, offset + len, err);
		pthread_mutex_unlock(&source->copying);
		if (result)
			return result;
	}
	if (source->copy_fd < 0
		    ? xt_pread_all(source->file_fd, data, len, source->start + offset) == 0
		    : xt_pread_all(source->copy_fd, data, len, offset) == 0)
		return 0;
	if (errno == ENODATA)
		return xt_source_fail_changed(source, err);
	return XT_FAIL_ERRNO(err, "cannot-read", "cannot read %s at byte %" PRIu64, source->name,
			     offset);
}

int xt_source_take_fingerprint(struct xt_source *source, uint64_t *fingerprint)
{
	uint64_t len = xt_min(source->size, XT_FINGERPRINT_END_BYTES);
	struct xt_error unused;

	if (source->is_block_copied &&
	    (copy_blocks(source, 0, len, &unused) ||
	     copy_blocks(source, source->size - len, source->size, &unused)))
		return -1;
	return xt_fingerprint_take(source->copy_fd < 0 ? source->file_fd : source->copy_fd,
				   source->size, fingerprint);
}

int xt_source_read_words(struct xt_source *source, uint32_t *words, size_t len, uint64_t offset,
			 struct xt_error *err)
{
	int result = xt_source_read(source, words, len, offset, err);

	/* Old records have been rewritten in this machine's order. */
	if (result == 0 && source->form.is_swapped && !source->form.old_record_bytes)
		xt_swap_words(words, len / sizeof(*words));
	return result;
}
