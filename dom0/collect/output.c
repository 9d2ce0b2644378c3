#include "dom0/collect/output.h"

#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>
#include <zstd.h>

#include "formats/base/units.h"
#include "formats/xentrace/kv.h"

enum {
	/* Higher levels gain little on traces, and dom0's time is what we are short of. */
	COMPRESSION_LEVEL = 1,
	/* A write returns only when complete, and a slow pipe must not look blocked. */
	PIPE_WRITE_BYTES = 32 * 1024,
};

/* How many more bytes the file may take. Blocks that are kept for root do not count. */
static uint64_t measure_space(const struct xt_output *output, uint64_t freed_bytes)
{
	struct statvfs disk;

	if (!output->target.is_file || !output->options.reserve_bytes ||
	    fstatvfs(output->target.fd, &disk) || !disk.f_blocks)
		return UINT64_MAX;

	uint64_t available = (uint64_t)disk.f_bavail * disk.f_frsize + freed_bytes;
	return available - xt_min(available, output->options.reserve_bytes);
}

static int fail_for_space(const struct xt_output *output, struct xt_error *err)
{
	return XT_FAIL(
		err, ENOSPC, "disk-reserve",
		"writing more to %s would leave less than %s free on its disk; make room, or lower that reserve with -r",
		output->target.name, xt_format_size(output->options.reserve_bytes).text);
}

int xt_output_open(struct xt_output *output, const char *path, const char *input,
		   struct xt_error *err)
{
	const struct xt_output_options *options = &output->options;
	const struct xt_overwrite rule = { .force = options->force ? XT_FORCE_GIVEN
								   : XT_FORCE_NOT_GIVEN,
					   .inputs = &input,
					   .input_count = input != NULL };

	int result = xt_target_open_by_rule(&output->target, path, &rule, err);
	if (result == 0 &&
	    !measure_space(output, options->truncates ? output->target.old_bytes : 0))
		return fail_for_space(output, err);
	return result;
}

/* A flight recorder's file is empty for all its life, so a cleaning job may well take it. */
static int remake_if_removed(struct xt_output *output, struct xt_error *err)
{
	struct xt_target *target = &output->target;

	if (target->is_lost || !xt_target_is_removed(target))
		return 0;

	struct xt_error cause;
	int result = measure_space(output, 0) < output->offset
			     ? fail_for_space(output, &cause)
			     : xt_target_remake(target, output->offset, &cause);
	if (result == 0)
		return 0;
	target->is_lost = true;
	return XT_FAIL(err, ENOENT, "output-removed",
		       "%s was removed while it was recorded, and cannot be saved again: %s",
		       target->name, cause.text);
}

int xt_output_begin(struct xt_output *output, struct xt_error *err)
{
	if (remake_if_removed(output, err))
		return -ENOENT;

	int fd = output->target.fd;

	if (output->options.compress) {
		output->compressor = ZSTD_createCCtx();
		if (!output->compressor)
			return XT_FAIL_MEMORY(err);
		ZSTD_CCtx_setParameter(output->compressor, ZSTD_c_compressionLevel,
				       COMPRESSION_LEVEL);
		ZSTD_CCtx_setParameter(output->compressor, ZSTD_c_checksumFlag, 1);
	}

	int result = xt_target_begin(&output->target, output->options.truncates, err);
	/* The shell may have opened stdout to append. */
	if (output->target.is_file)
		output->offset = lseek(fd, 0, fcntl(fd, F_GETFL) & O_APPEND ? SEEK_END : SEEK_CUR);
	return result;
}

static void add_piece(struct xt_output *output, const void *data, size_t len,
		      const struct xt_counts *tally)
{
	output->pieces[output->count] = (struct iovec){ (void *)data, len };
	output->tallies[output->count++] = *tally;
	output->batch_bytes += len;
}

void xt_output_add(struct xt_output *output, const struct xt_entry *entry)
{
	add_piece(output, entry->window, xt_entry_window_bytes(entry), &entry->tally);
}

bool xt_output_is_full(const struct xt_output *output)
{
	return output->count == XT_BATCH_WINDOWS || output->batch_bytes >= XT_BATCH_BYTES;
}

/* Replace the batch by one piece, which is its frame. */
static int compress_batch(struct xt_output *output, struct xt_error *err)
{
	size_t bound = ZSTD_compressBound(output->batch_bytes);
	ZSTD_outBuffer frame = { xt_buffer_reserve(&output->frame, bound), bound, 0 };
	struct xt_counts sum = { 0 };

	if (!frame.dst)
		return XT_FAIL_MEMORY(err);
	ZSTD_CCtx_setPledgedSrcSize(output->compressor, output->batch_bytes);
	for (size_t i = 0; i < output->count; i++) {
		ZSTD_inBuffer window = { output->pieces[i].iov_base, output->pieces[i].iov_len, 0 };
		bool is_last = i + 1 == output->count;
		size_t pending = ZSTD_compressStream2(output->compressor, &frame, &window,
						      is_last ? ZSTD_e_end : ZSTD_e_continue);

		if (ZSTD_isError(pending) || window.pos < window.size || (is_last && pending))
			return XT_FAIL(err, EIO, "write-failed", "cannot compress %s: %s",
				       output->target.name, ZSTD_getErrorName(pending));
		xt_counts_add(&sum, &output->tallies[i]);
	}
	output->count = 0;
	add_piece(output, frame.dst, frame.pos, &sum);
	return 0;
}

static int explain_write_failure(struct xt_output *output, struct xt_error *err)
{
	const char *name = output->target.name;
	int code = errno;

	/* Take back the start of a window that did not fit. */
	if (output->target.is_file && ftruncate(output->target.fd, (off_t)output->offset))
		return XT_FAIL(
			err, EIO, "write-failed",
			"cannot write to %s, which may now end in the middle of a window: %s", name,
			strerror(code));
	if (code == EPIPE)
		return XT_FAIL(
			err, EPIPE, "pipe-closed",
			"the program that was reading %s has closed it, perhaps before it had read all",
			name);
	if (code == ENOSPC || code == EDQUOT)
		return XT_FAIL(
			err, ENOSPC, "disk-full",
			"cannot write to %s: %s; make room, or use --compress or --keep-parts",
			name, strerror(code));
	errno = code;
	return XT_FAIL_ERRNO(err, "write-failed", "cannot write to %s", name);
}

static ssize_t write_some(struct xt_output *output, const struct iovec *pieces, size_t count)
{
	struct iovec start = { pieces[0].iov_base, xt_min(pieces[0].iov_len, PIPE_WRITE_BYTES) };
	size_t len = pieces[0].iov_len;
	size_t taken = 1;

	if (output->target.is_file)
		return writev(output->target.fd, pieces, (int)count);
	while (taken < count && (len += pieces[taken].iov_len) <= PIPE_WRITE_BYTES)
		taken++;
	return writev(output->target.fd, taken == 1 ? &start : pieces, (int)taken);
}

static int write_pieces(struct xt_output *output, size_t count, struct xt_error *err)
{
	size_t done = 0;
	size_t partial = 0; /* of pieces[done] */

	while (done < count) {
		ssize_t wrote = write_some(output, output->pieces + done, count - done);

		output->writes += wrote > 0;

		if (wrote < 0 && errno == EAGAIN)
			poll(&(struct pollfd){ output->target.fd, POLLOUT, 0 }, 1, -1);
		else if (wrote < 0 && errno != EINTR)
			return explain_write_failure(output, err);

		while (wrote > 0) {
			struct iovec *piece = &output->pieces[done];
			size_t taken = xt_min(wrote, piece->iov_len);

			*piece = (struct iovec){ (char *)piece->iov_base + taken,
						 piece->iov_len - taken };
			wrote -= (ssize_t)taken;
			partial += taken;
			if (piece->iov_len)
				break;
			xt_counts_add(&output->written, &output->tallies[done++]);
			output->offset += partial;
			output->written_bytes += partial;
			partial = 0;
		}
	}
	return 0;
}

/* The stock xentrace empties its output before it finds that the rings are taken. */
static int check_not_truncated(const struct xt_output *output, struct xt_error *err)
{
	struct stat file;

	if (output->target.is_file && fstat(output->target.fd, &file) == 0 &&
	    (uint64_t)file.st_size < output->offset)
		return XT_FAIL(
			err, EIO, "output-truncated",
			"another program cut %s from %s to %s, so what was written there is gone; give each capture its own file",
			output->target.name, xt_format_size(output->offset).text,
			xt_format_size(file.st_size).text);
	return 0;
}

static int write_batch(struct xt_output *output, struct xt_error *err)
{
	if (output->is_abandoned)
		return XT_FAIL(err, ECANCELED, "output-blocked",
			       "gave up waiting for %s to take the rest", output->target.name);

	int result = check_not_truncated(output, err);
	if (result == 0 && output->compressor)
		result = compress_batch(output, err);
	if (result)
		return result;

	uint64_t space = measure_space(output, 0);
	size_t fitting = 0;
	while (fitting < output->count && output->pieces[fitting].iov_len <= space)
		space -= output->pieces[fitting++].iov_len;

	result = write_pieces(output, fitting, err);
	return result == 0 && fitting < output->count ? fail_for_space(output, err) : result;
}

int xt_output_flush(struct xt_output *output, struct xt_error *err)
{
	int result = output->count ? write_batch(output, err) : 0;

	output->count = 0;
	output->batch_bytes = 0;
	return result;
}

int xt_output_describe(struct xt_output *output, uint32_t cpu, const struct xt_buffer *records,
		       struct xt_error *err)
{
	struct xt_buffer window = { 0 };
	uint32_t header[XT_WINDOW_HEADER_BYTES / 4];

	int result = xt_output_flush(output, err);
	if (result || (!records->len && !records->failed))
		return result;

	xt_window_encode(header, cpu, records->len);
	xt_buffer_add(&window, header, sizeof(header));
	xt_buffer_add(&window, records->data, records->len);
	if (records->failed || window.failed) {
		result = XT_FAIL_MEMORY(err);
	} else {
		add_piece(output, window.data, window.len, &(struct xt_counts){ 0 });
		result = xt_output_flush(output, err);
	}
	xt_buffer_release(&window);
	return result;
}

int xt_output_mark_end(struct xt_output *output, uint32_t cpu, const char *cause,
		       struct xt_error *err)
{
	struct xt_buffer records = { 0 };
	struct xt_kv item = { 0 };

	if (output->has_lost_source && !cause)
		return 0;
	xt_kv_add_text(&item, "kind", "end");
	if (cause)
		xt_kv_add_text(&item, "cause", cause);
	xt_kv_encode(&item, &records);
	xt_kv_release(&item);

	int result = xt_output_describe(output, cpu, &records, err);
	xt_buffer_release(&records);
	return result;
}

int xt_output_rotate(struct xt_output *output, char part[PATH_MAX], struct xt_error *err)
{
	if (remake_if_removed(output, err))
		return -ENOENT;
	output->offset = 0;
	return xt_target_rotate(&output->target, part, err);
}

int xt_output_close(struct xt_output *output, int result, struct xt_error *err)
{
	struct xt_error second;

	/* Losing the whole file matters more than an earlier failure. */
	result = remake_if_removed(output, err) ?: result;

	int closed = xt_target_close(&output->target, result ? &second : err);
	result = result ?: closed ?: xt_target_commit(&output->target, err);
	if (result)
		xt_target_keep_old(&output->target,
				   output->written.records && !output->target.is_lost, err);
	ZSTD_freeCCtx(output->compressor);
	output->compressor = NULL;
	xt_buffer_release(&output->frame);
	return result;
}
