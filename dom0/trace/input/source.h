/*
 * Sources: a trace's bytes, readable at any offset
 *
 * Putting CPUs in time order means reading at several places at once. So a pipe, or the
 * contents of a compressed file, is first copied to a nameless file in $TMPDIR or /var/tmp. Once
 * it is known where a compressed file's frames are, only those that are read need be copied.
 */
#pragma once

#include <pthread.h>
#include <sys/stat.h>

#include "formats/base/error.h"
#include "formats/base/fingerprint.h"
#include "formats/xentrace/format_variant.h"

/* Told, now and then, how much of some long work is done. A @total of 0 is unknown. */
struct xt_progress {
	void (*report)(void *context, const char *work, uint64_t done, uint64_t total);
	void *context;
};

static inline void xt_progress_report(const struct xt_progress *progress, const char *work,
				      uint64_t done, uint64_t total)
{
	if (progress->report)
		progress->report(progress->context, work, done, total);
}

/* Whole frames of a compressed file. They end where the next block begins. */
struct xt_block {
	uint64_t packed_offset;
	uint64_t plain_offset;
};

struct xt_source {
	const char *name; /* borrowed: the path, or "stdin" */
	int file_fd;
	struct stat file;
	struct xt_file_version version; /* of a regular file */
	int copy_fd;			/* or -1, if the file is read in place */
	uint64_t start;			/* where the trace begins in the file */
	uint64_t size;			/* of what xt_source_read() gives */
	struct xt_format_variant form;
	bool was_compressed;
	bool lacks_end; /* a note has said so */
	struct xt_block *blocks;
	size_t block_count;
	bool *is_block_copied;	 /* NULL if all are */
	pthread_mutex_t copying; /* for those, since cursors on several threads may read */
};

/* "-" is stdin. Close it whatever this returns. One of the next two makes it readable. */
int xt_source_open(struct xt_source *source, const char *path, struct xt_error *err);

/* A compressed file that is cut or damaged gives a note, and what came before. An archive fails. */
int xt_source_explore(struct xt_source *source, const struct xt_notes *notes,
		      const struct xt_progress *progress, struct xt_error *err);

/* The caller has filled in the size, form and blocks that an earlier exploration found. */
int xt_source_resume(struct xt_source *source, struct xt_error *err);
void xt_source_close(struct xt_source *source);

/* Bytes as they are stored. */
int xt_source_read(struct xt_source *source, void *data, size_t len, uint64_t offset,
		   struct xt_error *err);

/* Of the bytes that xt_source_read() gives. Returns 0, or -1 if they cannot be read. */
int xt_source_take_fingerprint(struct xt_source *source, uint64_t *fingerprint);

/* Words in this machine's order. */
int xt_source_read_words(struct xt_source *source, uint32_t *words, size_t len, uint64_t offset,
			 struct xt_error *err);

int xt_source_fail_changed(const struct xt_source *source, struct xt_error *err);

/* After reading: fail if the file has meanwhile been cut or written over. */
int xt_source_check_unchanged(const struct xt_source *source, struct xt_error *err);

/* A nameless file, for the sake of @source. Returns its descriptor. */
int xt_source_create_copy(const struct xt_source *source, struct xt_error *err);
int xt_source_write_copy(const struct xt_source *source, int fd, struct xt_span bytes,
			 uint64_t offset, struct xt_error *err);
