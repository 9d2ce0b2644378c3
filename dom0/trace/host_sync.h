/* Where each of several hosts begins on the timeline: by a pool's soundings, or by its wall clock.
 */
#pragma once

#include "dom0/trace/trace.h"

int xt_trace_place_hosts(struct xt_trace *trace, struct xt_error *err);
