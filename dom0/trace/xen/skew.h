/*
 * Skew: by how much the CPUs' counters differ
 *
 * Xen stamps a record with its CPU's raw counter, and on some hosts those do not agree. A wake-up
 * is logged on one CPU and the run on another, so a small skew makes a wait vanish, or makes a
 * whole sleep into one. Two things in the records measure it:
 *
 * - A vCPU cannot change state on one CPU while it runs on another. That forbids ranges of skew.
 *   The true one lies in a hole between them, at whose edge the quick wake-ups gather.
 * - switch_infnext gives nanoseconds on Xen's own clock, which is corrected for each CPU. Up to Xen
 *   4.12 they count from the wake-up, and since then from when the vCPU last left a CPU.
 *
 * Nothing is corrected unless the records contradict the counters as they are, and fit much better
 * afterwards. The skew is taken to be constant.
 */
#pragma once

#include "dom0/trace/host.h"

#define XT_MAX_SKEW_CYCLES ((int64_t)1 << 40)

/* Fill in the skews in the scan of @capture. */
int xt_skew_measure(struct xt_capture *capture, struct xt_error *err);

/* Say what was corrected. */
void xt_skew_explain(const struct xt_traced_host *host, const struct xt_notes *notes);
