/*
 * Tables for ClickHouse, and their rows as RowBinary
 *
 * A row's key is made of what any capture that has the row agrees on: the boot of its host, the
 * clock as it was recorded, and the content. So it replaces the same row of another export.
 * Databases hold the keys, so how they are made must never change.
 */
#pragma once

#include "dom0/trace/cursor.h"

extern const char xt_clickhouse_schema[];

int xt_clickhouse_export_events(struct xt_cursor *cursor, int fd, struct xt_error *err);
int xt_clickhouse_export_runstates(struct xt_cursor *cursor, int fd, struct xt_error *err);

/* Whether a file that begins with @start holds rows of either table, of either version. */
bool xt_clickhouse_is_ours(struct xt_span start);
