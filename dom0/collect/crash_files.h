/*
 * The files that --on-crash has saved beside one output, and which of them to remove
 *
 * A crash, or what may be one, is OUTPUT.crashN. Any other end is OUTPUT.endN. Each verdict has its
 * own limits, so that no end takes the place of a graver one. The files themselves say what they
 * are, so the limits hold across restarts; one that does not say is never removed.
 */
#pragma once

#include <limits.h>
#include <time.h>

#include "formats/base/error.h"
#include "formats/xentrace/crash.h"

#define XT_CRASH_CAPTURE "xen.trace" /* in a crash's folder */

/* Fill in the first group, and zero the rest. */
struct xt_crash_files {
	const char *base;
	uint64_t keep;
	struct xt_notes notes;

	struct xt_crash_file *files; /* the oldest first */
	size_t count;
};

static inline const char *xt_crash_files_kind(enum xt_crash_verdict verdict)
{
	return verdict >= XT_CRASH_SUSPECTED ? "crash" : "end";
}

/* Learn what earlier sessions have left. */
void xt_crash_files_scan(struct xt_crash_files *files);

/* Whether @crash continues a loop: its guest had the same kind of end in the hour before @now. */
bool xt_crash_files_is_repeat(const struct xt_crash_files *files, const struct xt_crash *crash,
			      time_t now);

/* Remove files of a lesser verdict, until the disk has @bytes free or there are no more. */
void xt_crash_files_make_space(struct xt_crash_files *files, enum xt_crash_verdict verdict,
			       uint64_t bytes);

/* Make the next folder, for a crash that is saved as a recording. */
int xt_crash_files_make_dir(const struct xt_crash_files *files, enum xt_crash_verdict verdict,
			    char path[PATH_MAX], struct xt_error *err);

/* @path has been saved. Remove what is now past a limit, with a note for each. */
void xt_crash_files_add(struct xt_crash_files *files, const char *path,
			const struct xt_crash *crash, time_t now);
void xt_crash_files_release(struct xt_crash_files *files);
