/*
 * The sweep: for how long a domain's vCPUs were in each mix of states
 *
 * A stay is delivered only when it ends, so the mix at an instant is known only once every vCPU's
 * stay over it has ended. Time is cut into pieces at the end of each vCPU's last delivered stay. A
 * piece keeps only how long each mix lasted among the stays delivered so far, and a new stay adds
 * its state to all the pieces that it covers. So there are at most two more pieces than vCPUs.
 */
#pragma once

#include "dom0/analysis/reports/reports.h"

/* A mix has a bit for each state that some vCPU is in. Offline counts as blocked. */
enum {
	XT_MIX_RUNNING = 1,
	XT_MIX_RUNNABLE = 2,
	XT_MIX_BLOCKED = 4,
	XT_MIX_UNKNOWN = 8, /* it is never combined with the other bits */
	XT_MIXES,
};

/* Start it zeroed. */
struct xt_sweep {
	struct xt_piece *last;
	struct xt_piece *spare;
	uint64_t mark; /* a time at which stays that are yet to be delivered may end */
};

/*
 * *@delivered_until is the vCPU's own, and starts at 0. @mark is the end of the host's latest gap,
 * where a stay that only a later record establishes would begin.
 */
void xt_sweep_add(struct xt_sweep *sweep, struct xtp_run *run, const struct xtp_stay *stay,
		  uint64_t mark, uint64_t *delivered_until);

/* Add how long each mix lasted to @ticks. */
void xt_sweep_sum(const struct xt_sweep *sweep, uint64_t ticks[XT_MIXES]);
