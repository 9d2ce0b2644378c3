/*
 * A trace in the Common Trace Format, 1.8: a file for each CPU, and the metadata
 *
 * A layout is declared when an event first has it, so the metadata is written last. That also
 * keeps a folder that was never finished from being read.
 */
#pragma once

#include "dom0/trace/cursor.h"

/* The trace's clock rate must be known, and the folder empty. */
int xt_export_ctf(struct xt_cursor *cursor, int dir_fd, struct xt_error *err);
