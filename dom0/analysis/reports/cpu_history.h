/*
 * The recent turns (time slices) on each CPU of one host
 *
 * Which CPU a wait was for is known only when it ends, so each CPU's latest turns are kept. The
 * part of a wait that reaches back beyond them is charged to nobody.
 */
#pragma once

#include "dom0/analysis/reports/reports.h"

struct xt_turn {
	uint64_t from;
	uint64_t to;
	uint16_t domain;
};

struct xt_cpu_use {
	uint64_t busy_ticks;
	uint64_t idle_ticks;
};

/* Start it zeroed. */
struct xt_turns {
	struct xt_cpu_turns *cpus; /* by id */
};

/* For every stay of the host. */
void xt_turns_watch(struct xt_turns *turns, struct xtp_run *run, const struct xtp_stay *stay);

/* The turn @age before the latest on @cpu. NULL if it was overwritten, or ended by @since. */
const struct xt_turn *xt_turns_recall(const struct xt_turns *turns, uint16_t cpu, uint64_t since,
				      uint64_t age);

/* The totals cover all its turns, and not only those that are kept. */
struct xt_cpu_use xt_turns_sum(const struct xt_turns *turns, uint16_t cpu);
