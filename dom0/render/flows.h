/* The answer of `xentrail flows`: who talked to whom, how much and how fast; or every message. */
#pragma once

#include "dom0/analysis/flows/totals.h"
#include "dom0/render/sock_events.h"

/* Text has the @top rows of each table. @totals must have its requests. */
int xt_render_flows(struct xt_answer *answer, const struct xt_cursor *cursor,
		    struct xt_totals *totals, size_t top, struct xt_error *err);

/* Its first part: what is linked and what is not, and the receives that precede their sends. */
void xt_render_traffic(struct xt_answer *answer, const struct xt_trace *trace,
		       const struct xt_totals *totals);

/* Tell the trace's notes of what found no row, and of those early receives. */
void xt_explain_full_totals(const struct xt_trace *trace, const struct xt_totals *totals);
void xt_explain_early_receives(const struct xt_trace *trace, const struct xt_totals *totals);

/* Print a line for each message, and for each end that has bytes with no link. */
int xt_print_messages(struct xt_cursor *cursor, enum xt_form form, struct xt_error *err);
