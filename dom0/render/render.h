/* The plugins' results, as an answer or for a page. */
#pragma once

#include "dom0/analysis/results.h"
#include "dom0/render/answer.h"
#include "dom0/render/json.h"

/*
 * One report's keys go into @answer. Several go under "reports", each by its name. Of a ranked
 * table, text has the first @top rows.
 */
void xt_render_results(struct xt_answer *answer, const struct xt_results *results, size_t top);

/* For CSV. Given a @range of two cells, each row begins with its start and its length. */
void xt_render_csv(struct xt_answer *answer, const struct xtp_table *table,
		   const struct xt_cell *range, bool with_heading);

/* How to show them, for a page: a list of lines and tables, with each cell as text has it. */
json_t *xt_render_layout(const struct xt_results *results, size_t top, struct xt_json *json);

static inline bool xt_column_is_shown(const struct xtp_table *table,
				      const struct xtp_column *column)
{
	return !(column->flags & XTP_NOT_IN_TEXT) &&
	       (column->type != XTP_HOST || table->results->has_many_hosts);
}

static inline bool xt_column_has_words(const struct xtp_column *column)
{
	return column->type >= XTP_TEXT && !(column->flags & XTP_ALIGNS_RIGHT);
}

/* Each histogram's buckets ascend, so the next one begins where they stop doing so. */
bool xt_row_begins_histogram(const struct xtp_table *table, size_t row);
