/*
 * Sources: a trace's bytes, readable at any offset
 *
 * Putting CPUs in time order means reading at several places at once. So a pipe, or the
 * contents of a compressed file, is first copied to a nameless file in $TMPDIR or /var/tmp.
 */
#pragma once

#include "formats/base/error.h"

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

struct xt_source {
	const char *name; /* borrowed: the path, or "stdin" */
	int fd;
	uint64_t start; /* where the trace begins in @fd */
	uint64_t size;
	bool was_compressed;
	bool lacks_end; /* a note has said so */
};

/* "-" is stdin. A compressed file that is cut or damaged gives a note, and what came before. */
int xt_source_open(struct xt_source *source, const char *path, const struct xt_notes *notes,
		   const struct xt_progress *progress, struct xt_error *err);
void xt_source_close(struct xt_source *source);

int xt_source_read(const struct xt_source *source, void *data, size_t len, uint64_t offset,
		   struct xt_error *err);
