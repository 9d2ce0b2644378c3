/*
 * Blame: who held the CPU while a vCPU waited, and whether another CPU was idle meanwhile
 *
 * Which CPU a wait is charged to is known only when it ends, so each CPU's latest turns are kept.
 * The part of a wait that reaches back beyond them is charged to nobody.
 */
#pragma once

#include "dom0/analysis/reports/reports.h"

struct xt_blame {
	struct xtp_map *cpus;
	struct xtp_map *holders; /* ticks, by domain */
	uint64_t waited;	 /* in the waits that have been charged */
	/* Of that, while the CPU was held by a guest and another was idle. */
	uint64_t beside_idle;
};

void xt_blame_begin(struct xt_blame *blame, struct xtp_run *run);

/* For every stay of the host. */
void xt_blame_watch(struct xt_blame *blame, struct xtp_run *run, const struct xtp_stay *stay);

/* For a wait that has just ended, as its vCPU begins to run. */
void xt_blame_charge(struct xt_blame *blame, struct xtp_run *run, const struct xtp_stay *wait);
