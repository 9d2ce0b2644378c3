/*
 * Outputs: windows, written to a target
 *
 * Windows are gathered into a batch without being copied. A batch is one writev() or, with
 * compression, one independent zstd frame. When a write fails, a file is cut back to its last
 * whole window or frame, and the totals count only what is really there.
 */
#pragma once

#include <stdatomic.h>
#include <sys/uio.h>

#include "dom0/collect/shm_ring.h"
#include "dom0/collect/target.h"
#include "formats/base/buffer.h"

#define XT_DEFAULT_RESERVE_BYTES (50 * XT_MIB)

enum {
	XT_BATCH_WINDOWS = 256,
	XT_BATCH_BYTES = 1024 * 1024,
	XT_END_MARK_BYTES = 96, /* at most, compressed or not */
};

struct xt_output_options {
	bool compress;
	uint64_t reserve_bytes; /* stop before the disk has less free than this */
	bool force;		/* replace a trace */
	bool truncates;		/* empty an existing file as we begin, like the stock xentrace */
};

struct xt_output {
	struct xt_target target;
	struct xt_output_options options;
	uint64_t offset; /* in the present file */
	struct xt_counts written;
	_Atomic uint64_t written_bytes; /* in whole windows, in all files */
	_Atomic uint64_t writes;	/* other threads watch it for progress */
	atomic_bool is_abandoned;	/* another thread sets it, to refuse the next batch */
	atomic_bool has_lost_source;	/* likewise, if recording failed: no end is marked */

	struct iovec pieces[XT_BATCH_WINDOWS];
	struct xt_counts tallies[XT_BATCH_WINDOWS];
	size_t count;
	size_t batch_bytes;

	struct ZSTD_CCtx_s *compressor;
	struct xt_buffer frame;
};

/*
 * Given a zeroed output with its options filled in, open the @path that the user named, and see
 * that it has room to begin. It changes no existing file. @input may be NULL. Abandon the target
 * after a failure.
 */
int xt_output_open(struct xt_output *output, const char *path, const char *input,
		   struct xt_error *err);

/* Given a zeroed output with its target and options filled in, begin to write. */
int xt_output_begin(struct xt_output *output, struct xt_error *err);

/* Add to the batch, which must not be full. The entry is borrowed until the next flush. */
void xt_output_add(struct xt_output *output, const struct xt_entry *entry);
bool xt_output_is_full(const struct xt_output *output);
int xt_output_flush(struct xt_output *output, struct xt_error *err);

/* Flush, and write describing @records, if there are any, as a window of @cpu. */
int xt_output_describe(struct xt_output *output, uint32_t cpu, const struct xt_buffer *records,
		       struct xt_error *err);

/* Likewise, say that the file ends in good order. @cause is NULL, or why a next part follows. */
int xt_output_mark_end(struct xt_output *output, uint32_t cpu, const char *cause,
		       struct xt_error *err);

/* See xt_target_rotate(). The batch must be empty. */
int xt_output_rotate(struct xt_output *output, char part[PATH_MAX], struct xt_error *err);

/* Close and commit the target, and free the rest. An error in @result is kept. */
int xt_output_close(struct xt_output *output, int result, struct xt_error *err);
