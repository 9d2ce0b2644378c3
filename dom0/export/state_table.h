/* The table of runstates: a row for each stretch. docs/exporting.md has the columns. */
#pragma once

#include "dom0/export/event_format.h"
#include "dom0/trace/cursor.h"

/* @style is JSON or CSV. */
int xt_export_runstates(struct xt_cursor *cursor, enum xt_line_style style, int fd,
			struct xt_error *err);
