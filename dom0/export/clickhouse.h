/*
 * Tables for ClickHouse, and their rows as RowBinary
 *
 * A row's key is a hash of its host's captures, and its number among that host's rows. So another
 * export of them has the same keys, and its rows replace the earlier ones.
 */
#pragma once

#include "dom0/analysis/sieve.h"

extern const char xt_clickhouse_schema[];

/* @choice spells the filters and the range, which make it another set of rows. */
int xt_clickhouse_export_events(struct xt_sieve *sieve, const char *choice, int fd,
				struct xt_error *err);
int xt_clickhouse_export_runstates(struct xt_sieve *sieve, const char *choice, int fd,
				   struct xt_error *err);
