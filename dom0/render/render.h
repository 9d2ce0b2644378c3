/* The plugins' results, as an answer or for a page. */
#pragma once

#include "dom0/analysis/report_request.h"
#include "dom0/render/answer.h"
#include "dom0/render/json.h"

struct xt_report_style {
	const struct xt_report_request *request;
	bool is_csv;
	const char *table; /* for CSV; NULL for the first */
	bool has_layout;
	uint64_t top;	/* 0 for all rows */
	bool is_sequel; /* an earlier interval, or host, has been printed */
};

/* The answer of `xentrail report` and `xentrail why`, for one range or interval. */
int xt_render_report(struct xt_answer *answer, const struct xt_report_style *style,
		     struct xt_results *results, struct xt_error *err);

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
