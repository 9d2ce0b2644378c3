/* From the reports, symbols, interval and guest that a user names to an analysis. */
#pragma once

#include "dom0/analysis/analysis.h"
#include "dom0/analysis/trace_request.h"

struct xt_report_request {
	struct xt_plugin_set plugins;
	const char *subject; /* a domain, as the user wrote it; or NULL */
	struct xt_instant interval;
	struct xt_texts symbol_files; /* each [DOMAIN=]FILE */
	struct xt_texts settings;

	/* While results are delivered: their host, if the subject has had several; or NULL. */
	const char *residence;
};

/* Of @analysis, fill in the origin, deliver() and its context. */
int xt_report_request_run(struct xt_report_request *request, struct xt_cursor *cursor,
			  struct xt_analysis_request analysis, struct xt_error *err);
void xt_report_request_release(struct xt_report_request *request);

/* The FILE of [DOMAIN=]FILE. */
const char *xt_symbol_file_path(const char *text);
