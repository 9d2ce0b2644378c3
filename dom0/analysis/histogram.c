#include "dom0/analysis/histogram.h"

#include <assert.h>

enum {
	STEP_BITS = 5,
	STEPS = 1 << STEP_BITS,
};

/* Octave 0 has the values below STEPS. Octave n begins at STEPS << (n - 1). */
static uint64_t find_step(size_t octave)
{
	return (uint64_t)1 << (octave ? octave - 1 : 0);
}

static uint64_t find_start(size_t octave)
{
	return octave ? STEPS * find_step(octave) : 0;
}

void xt_histogram_add(struct xtp_histogram *histogram, uint64_t ticks)
{
	size_t octave = ticks < STEPS ? 0 : 64 - STEP_BITS - __builtin_clzll(ticks);

	if (!histogram)
		return;
	if (!histogram->octaves[octave])
		histogram->octaves[octave] =
			xt_arena_allocate(histogram->arena, STEPS, sizeof(uint64_t));
	if (!histogram->octaves[octave]) {
		*histogram->oom = true;
		return;
	}
	histogram->octaves[octave][ticks >> (octave ? octave - 1 : 0) & (STEPS - 1)]++;

	struct xtp_totals *totals = &histogram->totals;
	totals->least = totals->count++ ? xt_min(totals->least, ticks) : ticks;
	totals->most = xt_max(totals->most, ticks);
	totals->sum += ticks;
}

struct xtp_totals xt_histogram_totals(const struct xtp_histogram *histogram)
{
	return histogram ? histogram->totals : (struct xtp_totals){ 0 };
}

/* The smallest value that @percent of all do not exceed. */
uint64_t xt_histogram_percentile(const struct xtp_histogram *histogram, double percent)
{
	struct xtp_totals totals = xt_histogram_totals(histogram);
	uint64_t below = 0;

	for (size_t octave = 0; totals.count && octave < XT_OCTAVES; octave++) {
		for (size_t i = 0; histogram->octaves[octave] && i < STEPS; i++) {
			below += histogram->octaves[octave][i];
			if (!below || 100 * (double)below < percent * (double)totals.count)
				continue;

			uint64_t middle =
				find_start(octave) + i * find_step(octave) + find_step(octave) / 2;
			return percent >= 100 ? totals.most
					      : xt_min(xt_max(middle, totals.least), totals.most);
		}
	}
	return totals.most;
}

uint64_t xt_histogram_count_octave(const struct xtp_histogram *histogram, size_t octave,
				   uint64_t *from, uint64_t *to)
{
	uint64_t count = 0;

	assert(octave < XT_OCTAVES);
	*from = find_start(octave);
	*to = octave + 1 < XT_OCTAVES ? find_start(octave + 1) : UINT64_MAX;
	for (size_t i = 0; histogram->octaves[octave] && i < STEPS; i++)
		count += histogram->octaves[octave][i];
	return count;
}
