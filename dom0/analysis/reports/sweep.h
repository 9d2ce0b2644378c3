/*
 * The sweep: for how long a domain's vCPUs were in each mix of states
 *
 * A stay is heard only when it ends, so the mix at an instant is known only once every vCPU's stay
 * over it has ended. Time is cut where each vCPU has been heard up to. For each piece we keep just
 * how long each mix lasted among the vCPUs heard so far, and a new stay adds its state to the mixes
 * of all the pieces that it covers. So there are never more pieces than vCPUs, and one or two.
 */
#pragma once

#include "dom0/analysis/reports/reports.h"

/* A mix has a bit for each state that some vCPU is in. Offline counts as blocked. */
enum {
	XT_MIX_RUNNING = 1,
	XT_MIX_RUNNABLE = 2,
	XT_MIX_BLOCKED = 4,
	XT_MIX_UNKNOWN = 8, /* with this one the others say nothing, so it stands alone */
	XT_MIXES,
};

/* Start it zeroed. */
struct xt_sweep {
	struct xt_piece *last;
	struct xt_piece *spare;
	uint64_t mark; /* a time at which stays that are yet to be heard may end */
};

/*
 * *@heard_until is the vCPU's own, and starts at 0. @mark is the end of the host's latest gap,
 * where a stay that only a later record establishes would begin.
 */
void xt_sweep_add(struct xt_sweep *sweep, struct xtp_run *run, const struct xtp_stay *stay,
		  uint64_t mark, uint64_t *heard_until);

/* Add how long each mix lasted to @ticks. */
void xt_sweep_sum(const struct xt_sweep *sweep, uint64_t ticks[XT_MIXES]);
