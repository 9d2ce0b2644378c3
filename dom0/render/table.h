/* Tables for a terminal: cells go in row by row, and come out aligned. Text in them is made safe.
 */
#pragma once

#include <stdio.h>

#include "formats/base/buffer.h"

enum {
	XT_TABLE_MAX_COLUMNS = 48,
};

/* Give it a letter for each column, 'l' or 'r', and zero the rest. */
struct xt_table {
	const char *alignments;
	struct xt_buffer cells; /* each with a NUL after it */
	size_t count;
	size_t widths[XT_TABLE_MAX_COLUMNS];
};

XT_PRINTF(2, 3) void xt_table_add(struct xt_table *table, const char *format, ...);

/* Add a cell for each word of @headings. */
void xt_table_add_headings(struct xt_table *table, const char *headings);

/* Print it to stdout and release it. Returns 0 or -ENOMEM. */
int xt_table_print(struct xt_table *table);

/* Print one safe line to stdout. */
XT_PRINTF(1, 2) void xt_print_line(const char *format, ...);
