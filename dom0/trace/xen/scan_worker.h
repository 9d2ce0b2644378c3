/*
 * The scan worker: a second thread that checks windows ahead of the scan
 *
 * The file is cut into chunks, and the scan worker takes every second one. It does not know
 * where windows begin there, so it looks for the first thing that seems to be a header. The scan
 * uses a finding only if it comes to exactly that offset, and otherwise checks the window itself.
 * So the scan worker can change nothing but the time taken.
 */
#pragma once

#include "dom0/trace/xen/window.h"

struct xt_scan_worker;

/* It copies @scan_records, whose test must suit any thread. NULL if it would not help, or cannot.
 */
struct xt_scan_worker *xt_scan_worker_start(struct xt_source *source,
					    const struct xt_scan_records *scan_records,
					    uint64_t chunk_bytes);
void xt_scan_worker_stop(struct xt_scan_worker *worker); /* accepts NULL */

/*
 * The window whose header is at @offset, sound and checked with no floor; or NULL. Offsets must
 * ascend. It and its *@extracted records are valid until the next call.
 */
const struct xt_checked_window *xt_scan_worker_find(struct xt_scan_worker *worker, uint64_t offset,
						    struct xt_span *extracted);
