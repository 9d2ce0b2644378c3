#include "dom0/trace/xen/rounds.h"

enum {
	/* A last round so much shorter than usual is far more likely a normal end than a cut. */
	BRIEF_ROUNDS_PER_ROUND = 16,
	/* The stock tool wakes ten times a second, and that makes records. */
	DEFAULT_ROUND_CYCLES = 300 * 1000 * 1000,
	SILENT_ROUNDS = 50,
	/* About half a millisecond. A cut in a shorter round can invent no wait that matters. */
	HARMLESS_CYCLES = 1500 * 1000,
};

void xt_rounds_add(struct xt_rounds *rounds, const struct xt_checked_window *window)
{
	uint32_t cpu = window->cpu;

	if (!rounds->count || cpu <= rounds->last_cpu) {
		rounds->count++;
		rounds->last_round_cycles = rounds->before_round_tsc
						    ? rounds->latest_tsc - rounds->before_round_tsc
						    : 0;
		rounds->before_round_tsc = rounds->latest_tsc;
	}
	rounds->splits_runs |= window->first_tsc < rounds->cpus[cpu].before_tsc;
	rounds->splits_passes |= window->first_tsc < rounds->before_round_tsc;
	if (window->first_tsc < rounds->revisited_tsc)
		rounds->lag_cycles =
			xt_max(rounds->lag_cycles, rounds->revisited_tsc - window->first_tsc);
	rounds->revisited_tsc = xt_max(rounds->revisited_tsc, rounds->cpus[cpu].last_tsc);
	rounds->cpus[cpu].round = rounds->count;
	rounds->cpus[cpu].before_tsc = rounds->latest_tsc;
	rounds->cpus[cpu].last_tsc = window->tally.last_tsc;
	rounds->last_cpu = cpu;
	rounds->cpu_count = xt_max(rounds->cpu_count, cpu + 1);
	rounds->latest_tsc = xt_max(rounds->latest_tsc, window->tally.last_tsc);
}

uint64_t xt_rounds_bound_any(const struct xt_rounds *rounds)
{
	uint64_t earliest_tsc = rounds->revisited_tsc;

	for (uint32_t cpu = 0; cpu < rounds->cpu_count; cpu++) {
		if (rounds->cpus[cpu].round)
			earliest_tsc = xt_min(earliest_tsc, rounds->cpus[cpu].last_tsc);
	}
	return rounds->revisited_tsc - xt_min(rounds->revisited_tsc - earliest_tsc,
					      2 * xt_min(rounds->lag_cycles, UINT64_MAX / 2));
}

static uint64_t bound_runs(const struct xt_rounds *rounds)
{
	uint64_t run_tsc = rounds->before_round_tsc;
	uint64_t bound_tsc = rounds->latest_tsc;

	/*
	 * The collector reads CPUs in order, so one that wrote no window was read just before the
	 * next that did.
	 */
	for (uint32_t cpu = rounds->cpu_count; cpu--;) {
		uint64_t last_round = rounds->count - (cpu > rounds->last_cpu);

		if (rounds->cpus[cpu].round == last_round)
			run_tsc = rounds->cpus[cpu].before_tsc;
		bound_tsc = xt_min(bound_tsc, xt_max(run_tsc, rounds->cpus[cpu].last_tsc));
	}
	return bound_tsc;
}

uint64_t xt_rounds_bound_stock(const struct xt_rounds *rounds)
{
	/* Our drop-in's captures look like the stock tool's. */
	return rounds->splits_runs ? xt_rounds_bound_any(rounds) : bound_runs(rounds);
}

uint64_t xt_rounds_bound_ours(const struct xt_rounds *rounds, uint64_t cpu_count)
{
	if (rounds->splits_passes)
		return xt_rounds_bound_any(rounds);
	if (cpu_count <= rounds->last_cpu + 1 && rounds->cpu_count == rounds->last_cpu + 1)
		return rounds->latest_tsc;
	return rounds->before_round_tsc;
}

static bool end_briefly(const struct xt_rounds *rounds)
{
	return rounds->latest_tsc - rounds->before_round_tsc <
	       rounds->last_round_cycles / BRIEF_ROUNDS_PER_ROUND;
}

bool xt_rounds_end_well(const struct xt_rounds *rounds)
{
	return end_briefly(rounds) &&
	       (rounds->last_cpu + 1 == rounds->cpu_count ||
		rounds->latest_tsc - rounds->before_round_tsc < HARMLESS_CYCLES);
}

bool xt_rounds_begin_anew(const struct xt_rounds *rounds, const struct xt_checked_window *window)
{
	uint64_t silence = window->first_tsc - xt_min(window->first_tsc, rounds->latest_tsc);

	return window->cpu <= rounds->last_cpu && rounds->last_round_cycles &&
	       silence / (end_briefly(rounds) ? 2 : SILENT_ROUNDS) >
		       xt_max(rounds->last_round_cycles, DEFAULT_ROUND_CYCLES);
}

bool xt_rounds_end_within(const struct xt_rounds *rounds, uint64_t cycles)
{
	for (uint32_t cpu = 0; cpu < rounds->cpu_count; cpu++) {
		if (rounds->latest_tsc - xt_max(rounds->cpus[cpu].last_tsc, rounds->revisited_tsc) >
		    cycles)
			return false;
	}
	return true;
}
