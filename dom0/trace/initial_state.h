/* Between a trace and its trackers: what they cannot learn from the range, and could not tell. */
#pragma once

#include "dom0/trace/trace.h"

/*
 * Make @tracker expect every vCPU that @host describes. If it @stops_early, before the trace's end,
 * also those that only later records name, and what those records say of the time before them.
 */
void xt_foresee(const struct xt_traced_host *host, bool stops_early, struct xt_tracker *tracker);

/* To the trace's notes. */
void xt_state_stats_explain(const struct xt_trace *trace, const struct xt_traced_host *host,
			    const struct xt_state_stats *stats);
