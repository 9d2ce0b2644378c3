/*
 * Rounds: up to when a capture that may have been cut has every CPU's records
 *
 * A collector reads the CPUs in ascending order, again and again, and writes no window for an
 * empty ring. So in a file that ends between two windows, a CPU that lacks its last window looks
 * like one that was silent. The order of the windows still gives a bound:
 *
 * - The stock tool empties each ring when it comes to it. That is after all the records which it
 *   has already written, so a CPU is complete up to the latest of those before its last turn.
 * - Ours looks at all rings at once, so only the CPUs after the last window's are in doubt.
 * - But it may take several rounds to empty them, and then serves the CPU that is furthest behind.
 *   When it comes back to a CPU, all others are complete up to where that one's last window ended.
 *   This bound holds for any file, but for as much as its earlier windows show it not to.
 */
#pragma once

#include "dom0/trace/xen/window.h"

/* Start it zeroed. */
struct xt_rounds {
	uint64_t count;
	uint32_t last_cpu;
	uint32_t cpu_count;
	uint64_t latest_tsc;
	uint64_t before_round_tsc;  /* the latest time before the present round */
	uint64_t last_round_cycles; /* how far the round before it took the time */
	uint64_t revisited_tsc;
	uint64_t lag_cycles; /* the most by which a window began before that */
	/* Some window is too old to begin with what its CPU logged after its last turn. */
	bool splits_runs;
	bool splits_passes; /* or after the last round */
	struct {
		uint64_t round; /* of its last window, from 1 */
		uint64_t before_tsc;
		uint64_t last_tsc;
	} cpus[XT_MAX_CPUS];
};

/* For each window that has a time. */
void xt_rounds_add(struct xt_rounds *rounds, const struct xt_checked_window *window);

/* After these, some CPU's records may be missing. Ours was reading @cpu_count CPUs, if not 0. */
uint64_t xt_rounds_bound_any(const struct xt_rounds *rounds);
uint64_t xt_rounds_bound_stock(const struct xt_rounds *rounds);
uint64_t xt_rounds_bound_ours(const struct xt_rounds *rounds, uint64_t cpu_count);

/* As it stops, the stock tool turns tracing off and makes one more round straight away. */
bool xt_rounds_end_well(const struct xt_rounds *rounds);

/* Whether @window begins another stock capture: a silence follows such a round, or is very long. */
bool xt_rounds_begin_anew(const struct xt_rounds *rounds, const struct xt_checked_window *window);

/* Whether every CPU that has records is known up to @cycles before the end. */
bool xt_rounds_end_within(const struct xt_rounds *rounds, uint64_t cycles);
