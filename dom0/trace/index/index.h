/*
 * The index: the scan of a capture or of a run, kept so that the next command need not take it
 * again
 *
 * It is only a cache. One that is missing, stale, damaged, of another version or unwritable is
 * passed over in silence, and the scan is taken afresh, with the same result. It lives in the
 * user's cache folder: beside the trace it would be caught by people's wildcards.
 */
#pragma once

#include "dom0/trace/ctf/run.h"

enum {
	/* It changes with any of the scan's structures, or with what the scan finds. */
	XT_INDEX_VERSION = 9,
	/* Nodes' events are slower to scan, so they are indexed from this share of the size. */
	XT_NODE_INDEX_SHARE = 4,
};

/* Fill the empty @scan, and what xt_source_resume() needs. On false, both are as they were. */
bool xt_index_load(struct xt_source *source, struct xt_scan *scan);

/* Before a scan: make sure that any later change to the file will show in its times. */
void xt_index_await_rest(uint64_t changed_ns);
void xt_index_save(struct xt_source *source, struct xt_scan *scan);

/* The facts and checkpoints of a run's files, by its digest. On false, nothing has changed. */
bool xt_run_index_load(struct xt_run *run);
bool xt_run_index_save(struct xt_run *run);

/* After saving runs: remove the oldest indexes, if all take too much space. */
void xt_index_prune(void);

/* The same without the folder, the file's identity and the checksum. */
void xt_index_encode(struct xt_source *source, struct xt_scan *scan, struct xt_buffer *out);
bool xt_index_decode(struct xt_span bytes, struct xt_source *source, struct xt_scan *scan);
void xt_run_index_encode(struct xt_run *run, struct xt_buffer *out);
bool xt_run_index_decode(struct xt_span bytes, struct xt_run *run);
