/* A run's clock from the TSC settings in its recording's capture, where they can be believed. */
#pragma once

#include "dom0/trace/ctf/run.h"

/* Its anchors and its window are known by now. Returns 0 or -ENOMEM. */
int xt_run_follow_xens_clock(struct xt_run *run, const struct xt_scan *xen,
			     const struct xt_notes *notes);
