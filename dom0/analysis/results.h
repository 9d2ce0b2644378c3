/*
 * Results: the tables and lines that plugins have filled
 *
 * Cells are resolved as they are added, with names and nanoseconds, so that results can be
 * rendered and compared after their trace has been closed.
 */
#pragma once

#include "dom0/analysis/histogram.h"
#include "dom0/trace/trace.h"

enum {
	XT_MAX_COLUMNS = 32,
	XT_ONLY_IN_TEXT = 1 << 16, /* a column's flag, for tables that no plugin makes */
};

struct xt_cell {
	struct xtp_cell given; /* with a copy of its text */
	bool has_ns;
	int64_t ns;
	const char *host; /* these three may be NULL */
	const char *name;
	const char *uuid;
};

/* A table, or a line of text. */
struct xtp_table {
	struct xt_results *results;
	const char *line;
	struct xtp_layout layout; /* with the buckets' columns added */
	size_t column_count;
	struct xt_cell **rows;
	size_t row_count;
	bool is_ranked;
	struct xtp_table *next;
};

/* The tables and lines of one report. */
struct xt_section {
	const char *name;
	bool is_shown; /* it was asked for, and not only needed */
	struct xtp_table *first;
	struct xtp_table *last;
	struct xt_section *next;
};

/* Start it zeroed. */
struct xt_results {
	const struct xt_trace *trace; /* while they are being filled */
	uint64_t from_time;
	uint64_t to_time;
	bool has_many_hosts;
	struct xt_section *sections;
	struct xt_arena arena;
	bool oom;
};

/* Out of memory, these set @oom and return NULL. They all accept such a NULL. */
void *xt_results_allocate(struct xt_results *results, size_t count, size_t element_size);
struct xt_section *xt_results_add_section(struct xt_results *results, const char *name,
					  bool is_shown);
void xt_results_add_line(struct xt_results *results, struct xt_section *section, const char *line);
struct xtp_table *xt_results_add_table(struct xt_results *results, struct xt_section *section,
				       const struct xtp_layout *layout);
void xt_results_add_row(struct xtp_table *table, const struct xtp_cell *cells);
void xt_results_add_buckets(struct xtp_table *table, const struct xtp_cell *cells,
			    const struct xtp_histogram *histogram);

/* Move @text into the results, and release it. Out of memory, it gives "". */
const char *xt_results_keep_text(struct xt_results *results, struct xt_buffer *text);

/* Put the rows of each ranked table in order. */
void xt_section_rank(struct xt_section *section);
const struct xtp_table *xt_results_find_table(const struct xt_results *results, const char *section,
					      const char *name);
/* Move the results into the empty @to, where they no longer refer to their trace. */
void xt_results_move(struct xt_results *to, struct xt_results *from);
void xt_results_release(struct xt_results *results);

struct xt_cell xt_results_resolve(struct xt_results *results, enum xtp_type type,
				  struct xtp_cell given);

/* Append a cell as people read it. Text from a trace is not made safe here. */
void xt_cell_format(const struct xt_cell *cell, enum xtp_type type, struct xt_buffer *out);

/* For ranking and comparing. A duration is in nanoseconds, if they are known. */
double xt_cell_weigh(const struct xt_cell *cell, enum xtp_type type);
