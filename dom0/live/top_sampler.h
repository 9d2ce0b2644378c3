/* The sampler: it fills the sample of `xentrail top`, period by period, from the running host. */
#pragma once

#include "dom0/render/top.h"
#include "dom0/xen/xen.h"

struct xt_top_options {
	uint64_t interval_ns;
	bool has_rates;
	bool has_devices;
	struct xt_notes notes;
	struct xt_xen *xen; /* borrowed */
};

struct xt_top_sampler;

/* It starts a thread. The first period begins as it returns. Close it whatever this returns. */
int xt_top_sampler_open(const struct xt_top_options *options, struct xt_top_sampler **out,
			struct xt_error *err);

/* It accepts NULL. For false, see xt_live_host_release(). */
bool xt_top_sampler_close(struct xt_top_sampler *sampler);

/*
 * Follow the host until a period ends, @fd (unless it is -1) is readable, a signal comes or a
 * moment has passed. *@sample is NULL unless a period has ended, and lasts until the next one does.
 */
int xt_top_sampler_step(struct xt_top_sampler *sampler, int fd, const struct xt_top_sample **sample,
			struct xt_error *err);
