/* Comparing two traces: the same reports' rows, side by side. */
#pragma once

#include "dom0/analysis/results.h"

/*
 * Add to @out a section "compare". Rows are paired by their key columns, and domains by name if
 * they have one. Of a ranked table, only the rows among the first @top of either side count.
 */
void xt_compare(const struct xt_results *before, const struct xt_results *after, size_t top,
		struct xt_results *out);
