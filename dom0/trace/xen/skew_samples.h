/* The changes of state from which skew is measured, with the CPUs' raw counters. */
#pragma once

#include "dom0/trace/xen/capture.h"

/* Places in the list count from 1, so that 0 can mean none. */
struct xt_skew_sample {
	int64_t tsc;	    /* from the capture's first */
	int64_t end_tsc;    /* of the run that it begins, if that is known; else as @tsc */
	int64_t stated_tsc; /* from when switch_infnext counts, on this CPU's counter */
	uint32_t vcpu;	    /* a number for it, from 1 */
	uint32_t earlier;   /* of the same vCPU */
	uint32_t later;
	uint16_t cpu;
	uint8_t from;
	uint8_t to;
	bool is_stated;
	bool follows_gap; /* records may be missing since the earlier one */
	bool is_within;	  /* the two lie clear of the capture's ragged start and end */
};

struct xt_skew_samples {
	struct xt_skew_sample *list; /* in the order of their counters */
	size_t count;
	bool are_all;
};

/* Up to @max_count of them, from about the first @max_bytes of @capture. Free the list. */
int xt_skew_samples_take(struct xt_skew_samples *samples, struct xt_capture *capture,
			 size_t max_count, uint64_t max_bytes, struct xt_error *err);

static inline const struct xt_skew_sample *xt_skew_samples_at(const struct xt_skew_samples *samples,
							      uint32_t place)
{
	return place ? &samples->list[place - 1] : NULL;
}

/* Whether a change does not follow from its vCPU's last, although no records were lost between. */
static inline bool xt_skew_samples_contradict(const struct xt_skew_samples *samples,
					      const struct xt_skew_sample *sample)
{
	return !sample->follows_gap && samples->list[sample->earlier - 1].to != sample->from;
}
