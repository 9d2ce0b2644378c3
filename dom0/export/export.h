/* The formats in which a cursor's events can be written out. */
#pragma once

#include "dom0/export/line_style.h"
#include "dom0/trace/cursor.h"

/* What could not be decoded goes to the trace's notes. */
int xt_dump(struct xt_cursor *cursor, enum xt_line_style style, int fd, struct xt_error *err);

/* @style is JSON or CSV. */
int xt_export_runstates(struct xt_cursor *cursor, enum xt_line_style style, int fd,
			struct xt_error *err);

/* The trace's clock rate must be known. */
int xt_export_perfetto(struct xt_cursor *cursor, int fd, struct xt_error *err);

/* Whether a file that begins with @start is such an export. */
bool xt_perfetto_is_ours(struct xt_span start);

/* The trace's clock rate must be known, and the folder empty. */
int xt_export_ctf(struct xt_cursor *cursor, int dir_fd, struct xt_error *err);

extern const char xt_clickhouse_schema[];

int xt_clickhouse_export_events(struct xt_cursor *cursor, int fd, struct xt_error *err);
int xt_clickhouse_export_runstates(struct xt_cursor *cursor, int fd, struct xt_error *err);

/* Whether a file that begins with @start holds rows of either table, of either version. */
bool xt_clickhouse_is_ours(struct xt_span start);
