/* `xentrail info --json`. */
#pragma once

#include "dom0/store/trace.h"

/* @records and @cpus are those that were asked for. Returns 0 or -ENOMEM. */
int xt_info_print_json(const struct xt_trace *trace, uint64_t records,
		       const struct xt_cpuset *cpus);
