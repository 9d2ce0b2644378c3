/* The sampler: it fills the sample of `xentrail top`, period by period, from the running host. */
#pragma once

#include "dom0/live/top_stats.h"
#include "dom0/render/top.h"
#include "dom0/trace/domains.h"
#include "dom0/xen/xen.h"

struct xt_top_sampler;

/* The first period begins as it returns. It borrows @xen. Close it whatever this returns. */
int xt_top_sampler_open(struct xt_xen *xen, bool has_rates, const struct xt_notes *notes,
			struct xt_top_sampler **out, struct xt_error *err);

/* It accepts NULL. For false, see xt_live_domains_stop(). */
bool xt_top_sampler_close(struct xt_top_sampler *sampler);

/* Follow the host for a moment, and not past @deadline_ns. A signal ends it early. */
int xt_top_sampler_follow(struct xt_top_sampler *sampler, uint64_t deadline_ns,
			  struct xt_error *err);

/* End the period, and begin the next. The sample is valid until the next call. */
int xt_top_sampler_read(struct xt_top_sampler *sampler, const struct xt_top_sample **sample,
			struct xt_error *err);
