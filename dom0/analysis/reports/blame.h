/*
 * Blame: who held the CPU while a vCPU waited, and whether another CPU was idle meanwhile
 *
 * Which CPU a wait is charged to is known only when it ends, so each CPU's latest turns are kept.
 * The part of a wait that reaches back beyond them is charged to nobody.
 */
#pragma once

#include "dom0/analysis/reports/reports.h"

struct xt_turn {
	uint64_t from;
	uint64_t to;
	uint16_t domain;
};

struct xt_blame {
	struct xtp_map *cpus;
	struct xtp_map *vcpus;
	struct xtp_map *holders; /* ticks, by domain */

	/* Of the waits that have been charged. The rest was for a CPU that was itself idle. */
	uint64_t waited;
	uint64_t beside_idle;
	uint64_t beside_busy;
	uint64_t first_held_to; /* when the first wait in @beside_busy ended */

	uint64_t now;
	uint32_t idle_cpus;
	uint64_t idle_ticks; /* for how long some CPU has been idle */
	/* The latest idle stay that was not known of until it ended. */
	uint64_t late_from;
	uint64_t late_to;
};

void xt_blame_begin(struct xt_blame *blame, struct xtp_run *run);

/* For every stay of the host. */
void xt_blame_watch(struct xt_blame *blame, struct xtp_run *run, const struct xtp_stay *stay);

/* Of the CPU that ends @wait, the turn @age before the latest; NULL if that is gone, or too early.
 */
const struct xt_turn *xt_blame_recall(const struct xt_blame *blame, struct xtp_run *run,
				      const struct xtp_stay *wait, uint64_t age);

/* Then, for every stay of the domain whose waits are to be charged. */
void xt_blame_follow(struct xt_blame *blame, struct xtp_run *run, const struct xtp_stay *stay);

/* Charge the waits that outlast the range. */
void xt_blame_finish(struct xt_blame *blame, struct xtp_run *run);
