/* Rendering results to stdout. Each function returns 0 or -ENOMEM. */
#pragma once

#include "dom0/analysis/results.h"
#include "dom0/cli/json.h"

/* Of a ranked table, text has the first @top rows. */
int xt_render_text(const struct xt_results *results, size_t top);

/* One report's keys go into @root. Several go under "reports", each by its name. */
void xt_render_json(const struct xt_results *results, struct xt_json *json, json_t *root);

/* One table. Given a @range of two cells, each row begins with its start and its length. */
int xt_render_csv(const struct xtp_table *table, const struct xt_cell *range, bool with_heading);
