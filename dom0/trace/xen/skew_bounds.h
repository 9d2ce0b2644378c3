/* What samples say of one CPU's counter against others', and the skew that fits it best. */
#pragma once

#include "dom0/trace/xen/skew_samples.h"

enum xt_bound_kind {
	XT_BOUND_FORBIDS,
	/* It does too, and a quick wake-up puts the true skew just outside one of its ends. */
	XT_BOUND_TIGHT_BELOW,
	XT_BOUND_TIGHT_ABOVE,
	XT_BOUND_STATES, /* it is at @low, but for the time of a context switch */
};

/* On the skew of @cpu less that of @other. */
struct xt_skew_bound {
	int64_t low;
	int64_t high;
	uint16_t cpu;
	uint16_t other;
	enum xt_bound_kind kind;
};

/* Start it zeroed, and free the list. */
struct xt_skew_bounds {
	struct xt_skew_bound *list; /* each is there twice, once for either CPU */
	size_t count;
	uint64_t switch_cycles; /* the usual error of those that state a skew */
	bool oom;
};

void xt_skew_bounds_add_stated(struct xt_skew_bounds *bounds, const struct xt_skew_samples *samples,
			       uint32_t khz);
void xt_skew_bounds_add_forbidden(struct xt_skew_bounds *bounds,
				  const struct xt_skew_samples *samples);
/* These take a guess at which wake-up belongs to which run, so they may forbid the true skew. With
 * @is_one_sided, they also forbid as much the other way. */
void xt_skew_bounds_add_guessed(struct xt_skew_bounds *bounds,
				const struct xt_skew_samples *samples, bool is_one_sided);

/*
 * The skew that fits @count bounds on one CPU, whose @low and @high are absolute. It is @usual
 * unless they speak clearly against that. It reorders them. Many wake-ups are taken to be quicker
 * than @wake_ns; with 0, it is simply the nearest skew that they allow.
 */
int64_t xt_skew_bounds_fit(struct xt_skew_bound *list, size_t count, int64_t usual,
			   uint64_t switch_cycles, uint64_t wake_ns, uint32_t khz);
