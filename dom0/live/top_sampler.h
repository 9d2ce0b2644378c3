/* The sampler: it fills the sample of `xentrail top`, period by period, from the running host. */
#pragma once

#include <signal.h>

#include "dom0/render/top.h"
#include "dom0/xen/xen.h"

struct xt_top_options {
	uint64_t interval_ns;
	bool has_rates;
	const volatile sig_atomic_t *stop; /* a signal's handler may set it */
	struct xt_notes notes;
	struct xt_xen *xen; /* borrowed */
};

struct xt_top_sampler;

/* It starts a thread. The first period begins as it returns. Close it whatever this returns. */
int xt_top_sampler_open(const struct xt_top_options *options, struct xt_top_sampler **out,
			struct xt_error *err);

/* It accepts NULL. For false, see xt_live_host_release(). */
bool xt_top_sampler_close(struct xt_top_sampler *sampler);

/* Follow the host to the end of a period. The sample lasts until the next call; NULL means stop. */
int xt_top_sampler_next(struct xt_top_sampler *sampler, const struct xt_top_sample **sample,
			struct xt_error *err);
