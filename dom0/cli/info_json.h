/* `xentrail info --json`. */
#pragma once

#include "dom0/analysis/flows/totals.h"

/* @records and @cpus are those that were asked for, and @traffic may be NULL. Returns 0 or -ENOMEM.
 */
int xt_info_print_json(const struct xt_cursor *cursor, uint64_t records,
		       const struct xt_cpuset *cpus, const struct xt_totals *traffic);
