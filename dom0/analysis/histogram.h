/*
 * Histograms of durations, in constant memory
 *
 * Each power of two has 32 buckets, so the middle of one is within 1.6% of any value in it.
 * Values below 32 are exact.
 */
#pragma once

#include "dom0/analysis/include/xentrail/plugin.h"
#include "formats/base/arena.h"

enum {
	XT_OCTAVES = 60,
};

/* Fill in the first two, and zero the rest. */
struct xtp_histogram {
	struct xt_arena *arena;
	bool *oom;
	struct xtp_totals totals;
	uint64_t *octaves[XT_OCTAVES]; /* each is made when it is first needed */
};

/* These accept NULL. */
void xt_histogram_add(struct xtp_histogram *histogram, uint64_t ticks);
struct xtp_totals xt_histogram_totals(const struct xtp_histogram *histogram);
uint64_t xt_histogram_percentile(const struct xtp_histogram *histogram, double percent);

/* How many values are at least *@from and less than *@to. */
uint64_t xt_histogram_count_octave(const struct xtp_histogram *histogram, size_t octave,
				   uint64_t *from, uint64_t *to);
