/* Rendering results to stdout. Each function returns 0 or -ENOMEM. */
#pragma once

#include "dom0/analysis/results.h"
#include "dom0/render/json.h"

/* Of a ranked table, text has the first @top rows. */
int xt_render_text(const struct xt_results *results, size_t top);

/* One report's keys go into @root. Several go under "reports", each by its name. */
void xt_render_json(const struct xt_results *results, struct xt_json *json, json_t *root);

/* One table. Given a @range of two cells, each row begins with its start and its length. */
int xt_render_csv(const struct xtp_table *table, const struct xt_cell *range, bool with_heading);

/* How to show them, for a page: a list of lines and tables, with each cell as text has it. */
json_t *xt_render_layout(const struct xt_results *results, size_t top, struct xt_json *json);

bool xt_column_is_shown(const struct xtp_table *table, const struct xtp_column *column);

static inline bool xt_column_has_words(const struct xtp_column *column)
{
	return column->type >= XTP_TEXT && !(column->flags & XTP_ALIGNS_RIGHT);
}

/* Each histogram's buckets ascend, so the next one begins where they stop doing so. */
bool xt_row_begins_histogram(const struct xtp_table *table, size_t row);
