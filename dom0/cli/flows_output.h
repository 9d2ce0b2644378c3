/* The totals of traffic, for `flows` and `info`. Those that print return 0 or -ENOMEM. */
#pragma once

#include "dom0/analysis/flows/totals.h"
#include "dom0/render/json.h"

int xt_flows_print_text(const struct xt_trace *trace, struct xt_totals *totals, size_t top);
int xt_flows_print_json(const struct xt_cursor *cursor, struct xt_totals *totals);

/* Their first part: what is linked and what is not, and the receives that precede their sends. */
int xt_flows_print_summary(const struct xt_trace *trace, const struct xt_totals *totals);
void xt_flows_set_summary(struct xt_json *json, json_t *object, const struct xt_trace *trace,
			  const struct xt_totals *totals);

/* Tell the trace's notes of those receives, if there are any. */
void xt_flows_explain_early(const struct xt_trace *trace, const struct xt_totals *totals);
