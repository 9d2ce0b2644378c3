/* A recording that is being written. docs/formats.md has its files. */
#pragma once

#include <limits.h>

#include "formats/recording/json_file.h"
#include "formats/xentrace/record.h"

/* Who records, and on which clock. */
struct xt_recording_writer_origin {
	uint32_t domain; /* XT_DOMAIN_UNKNOWN with no Xen */
	uint32_t cpu_khz;
	uint64_t tsc; /* now */
};

struct xt_recording_writer {
	char path[PATH_MAX];
	int dir; /* locked */
	int nodes;
	bool was_created;
	uint64_t reserve_bytes;
	uint64_t sure_space_bytes; /* that may be written before the disk is asked again */
	json_t *manifest;
	uint32_t cpu_khz;
	int64_t wall_ns_at_zero; /* since 1970, when the host's TSC was 0 */
};

/* Release it whatever these return. The folder must be new or empty. */
int xt_recording_writer_create(struct xt_recording_writer *recording, const char *path,
			       const struct xt_recording_writer_origin *home, struct xt_error *err);
int xt_recording_writer_reopen(struct xt_recording_writer *recording, const char *path,
			       struct xt_error *err);

/*
 * One with the manifest of @original. It is in @dir, which exists; or, if that is NULL, in the
 * first free one of PATH.snap1, PATH.snap2 and so on.
 */
int xt_recording_writer_create_snapshot(struct xt_recording_writer *snapshot,
					const struct xt_recording_writer *original, const char *dir,
					struct xt_error *err);

void xt_recording_writer_add_probe(struct xt_recording_writer *recording, const char *text);
void xt_recording_writer_leave_out(struct xt_recording_writer *recording, const char *node,
				   const struct xt_error *reason);

/* A complete one lists its capture and its runs, so they must be whole and in place by then. */
int xt_recording_writer_save(struct xt_recording_writer *recording, bool is_complete,
			     struct xt_error *err);

/* After a later pull, add what has now arrived whole to the manifest of a complete recording. */
int xt_recording_writer_list_pulled(struct xt_recording_writer *recording, struct xt_error *err);

/* Whether so much can be written without touching the reserve. */
bool xt_recording_writer_claim_space(struct xt_recording_writer *recording, uint64_t bytes);

/* Remove the recording, unless something has been recorded in it. */
void xt_recording_writer_discard(struct xt_recording_writer *recording);
void xt_recording_writer_release(struct xt_recording_writer *recording); /* accepts a zeroed one */
