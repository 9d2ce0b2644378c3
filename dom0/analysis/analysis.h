/* The plugins' host: one pass over a trace, for all the plugins of a plugin set. */
#pragma once

#include "dom0/analysis/registry.h"
#include "dom0/analysis/results.h"
#include "dom0/analysis/symbols.h"
#include "dom0/trace/cursor.h"

struct xt_symbol_file {
	bool is_for_all;
	struct xtp_who who;
	struct xt_symbols *symbols;
	/* The analysis keeps these. */
	uint64_t lookups;
	uint64_t matches;
	uint64_t first_address; /* that was looked up */
};

struct xt_analysis_request {
	const struct xt_plugin_set *plugins;
	uint64_t interval_cycles; /* 0 for the whole range at once */
	struct xtp_who subject;
	const char *const *settings; /* each KEY=VALUE */
	size_t setting_count;
	struct xt_symbol_file *symbol_files;
	size_t symbol_file_count;
	const char *origin; /* if not NULL, the plugins' notes begin with it */
	bool is_quiet;	    /* it is a step of another answer, which says what could not be known */

	/* Called for the range, or for each interval. It may xt_results_move() them. */
	int (*deliver)(void *context, struct xt_results *results, struct xt_error *err);
	void *context;
};

/* Whether some plugin wants events of the nodes that @schemas describe, at whatever time. */
bool xt_plugin_set_spans_nodes(const struct xt_plugin_set *plugins,
			       const struct xt_schema_registry *schemas);

/* The request's context, for a plugin that its caller has made for itself. */
void *xt_run_borrow_context(struct xtp_run *run);

/* What the reports could not know goes to the trace's notes. */
int xt_analyse(struct xt_cursor *cursor, const struct xt_analysis_request *request,
	       struct xt_error *err);

/*
 * The same on a live trace, for one period after another. The trace's listener passes every event
 * on, and the domains change only between periods. Until a period ends, its plugins see a range
 * with no end. @cursor and @request are borrowed, and @err takes any failure until it is closed.
 */
struct xt_analysis_run *xt_live_analysis_open(struct xt_cursor *cursor,
					      const struct xt_analysis_request *request,
					      struct xt_error *err);
void xt_live_analysis_close(struct xt_analysis_run *pass); /* accepts NULL */

void xt_live_analysis_begin_period(struct xt_analysis_run *pass, uint64_t time);
void xt_live_analysis_follow(struct xt_analysis_run *pass, const struct xt_event *event);

/* Deliver the period's results. Returns 0 or -EIO. */
int xt_live_analysis_end_period(struct xt_analysis_run *pass, uint64_t time);
