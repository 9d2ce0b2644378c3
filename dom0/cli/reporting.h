/* What `xentrail report` and `xentrail why` share: their options, and running the plugins. */
#pragma once

#include "dom0/analysis/analysis.h"
#include "dom0/cli/reading.h"

enum {
	XT_KEY_REPORT_OUTPUT = 'o',
	XT_KEY_CSV = XT_KEY_OF_COMMAND,
	XT_KEY_TABLE,
	XT_KEY_TOP,
	XT_KEY_INTERVAL,
	XT_KEY_SYMBOLS,
	XT_KEY_SET,
	XT_KEY_LIST,
	XT_KEY_LAYOUT,
	XT_KEY_HTML,
};

/* Fill in the console, and zero the rest. */
struct xt_reporting {
	struct xt_reading reading;
	struct xt_plugin_set plugins;
	const char *subject;   /* a domain, as the user wrote it; or NULL */
	const char *residence; /* the host in question, if the subject has had several */
	bool as_csv;
	bool wants_layout;
	bool as_html;
	const struct xt_cursor *cursor; /* while it is being answered */
	const char *table;
	uint64_t top;
	struct xt_instant interval;
	struct xt_texts symbol_files;
	struct xt_texts settings;

	/* If it is set, the results go there instead of to stdout. */
	struct xt_results *kept;
	json_t *kept_basics; /* the keys of every answer, for each trace that was kept */
	uint64_t printed;
};

/* For xt_syntax.apply, with a struct xt_reporting. */
int xt_reporting_apply(void *context, int key, const char *value, struct xt_error *err);
void xt_reporting_release(struct xt_reporting *reporting);

/* After parsing. */
int xt_reporting_check(const struct xt_reporting *reporting, struct xt_error *err);

/* An xt_answer. */
int xt_reporting_answer(struct xt_reading *reading, struct xt_cursor *cursor, struct xt_error *err);

/* An xt_analysis_request.deliver, with a struct xt_reporting. */
int xt_reporting_print(void *context, struct xt_results *results, struct xt_error *err);

static inline size_t xt_reporting_top(const struct xt_reporting *reporting)
{
	return reporting->top ?: 10;
}
