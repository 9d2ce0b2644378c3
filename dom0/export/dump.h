/*
 * Dumping: every event that passes the cursor, as a line
 *
 * Merging must be done in order, but it is the lesser part. So the caller's thread merges events
 * into batches, and it and one more thread turn whichever batch is waiting into text and write
 * those that are ready, in order. Neither has a fixed share, so both stay busy, whether the
 * filter, the spelling or the output is the slow part.
 */
#pragma once

#include "dom0/export/event_format.h"
#include "dom0/trace/cursor.h"

/* What could not be decoded goes to the trace's notes. */
int xt_dump(struct xt_cursor *cursor, enum xt_line_style style, int fd, struct xt_error *err);
