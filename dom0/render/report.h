/* The answer of `xentrail report` and `xentrail why`, for one range or interval. */
#pragma once

#include "dom0/analysis/report_request.h"
#include "dom0/render/answer.h"

struct xt_report_style {
	const struct xt_report_request *request;
	bool is_csv;
	const char *table; /* for CSV; NULL for the first */
	bool has_layout;
	uint64_t top;	/* 0 for all rows */
	bool is_sequel; /* an earlier interval, or host, has been printed */
};

int xt_render_report(struct xt_answer *answer, const struct xt_report_style *style,
		     struct xt_results *results, struct xt_error *err);
