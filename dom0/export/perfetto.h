/*
 * A trace for Perfetto. docs/exporting.md lists its tracks.
 *
 * No two slices of a track overlap, so that no end can be taken for another's.
 */
#pragma once

#include "dom0/trace/cursor.h"

/* The trace's clock rate must be known. */
int xt_export_perfetto(struct xt_cursor *cursor, int fd, struct xt_error *err);

/* Whether a file that begins with @start is such an export. */
bool xt_perfetto_is_ours(struct xt_span start);
