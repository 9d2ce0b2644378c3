/* For reports that time one event to another: whether records may be missing between the two. */
#pragma once

#include "dom0/analysis/reports/cached_map.h"

/* The first member of the report's state, where xt_pairing_on_gap() looks for it. */
struct xt_pairing {
	struct xt_cached_map gaps; /* by host, and CPU or XTP_NO_CPU for all */
	uint64_t across_gaps;
	uint64_t unpaired;
	size_t histograms;
};

/* clang-format off */
#define XT_LATENCY_COLUMNS \
	{ "total", XTP_DURATION, XTP_RANKS }, \
	{ "mean", XTP_DURATION, XTP_COMPARED }, \
	{ "median", XTP_DURATION }, \
	{ "p95", XTP_DURATION, XTP_NOT_IN_TEXT }, \
	{ "p99", XTP_DURATION, XTP_COMPARED }, \
	{ "max", XTP_DURATION }

#define XT_LATENCY_CELLS(run, durations) \
	xt_sum_cell(durations), \
	xt_mean_cell(durations), \
	xt_percentile_cell(run, durations, 50), \
	xt_percentile_cell(run, durations, 95), \
	xt_percentile_cell(run, durations, 99), \
	xt_max_cell(durations)
/* clang-format on */

void xt_pairing_begin(struct xtp_run *run, struct xt_pairing *pairing);
void xt_pairing_on_gap(struct xtp_run *run, uint16_t host, uint16_t cpu, uint64_t time,
		       bool begins);

/* Take a mark at the first event, and check it at the second. XTP_NO_CPU stands for all CPUs. */
uint64_t xt_pairing_mark(struct xtp_run *run, struct xt_pairing *pairing, uint16_t host,
			 uint16_t cpu);
bool xt_pairing_spans_gap(struct xtp_run *run, struct xt_pairing *pairing, uint16_t host,
			  uint16_t cpu, uint64_t mark);

/* Count a pair that is @ticks apart in its row's @durations. */
void xt_pairing_count(struct xtp_run *run, struct xt_pairing *pairing,
		      struct xt_durations *durations, uint64_t ticks);

/* Say what is left out. @things are what was not counted, and @unpaired says why not. */
void xt_pairing_report(struct xtp_run *run, const struct xt_pairing *pairing, const char *things,
		       const char *unpaired);
