/*
 * A rate limit: how much of home's one thread a node may take
 *
 * A token bucket for each node, in ns of our CPU time, with a burst of 1 s. The prices are several
 * times the real cost. Over budget, we stop polling its channel, and its data waits in its spool.
 */
#pragma once

#include "formats/base/common.h"

/* A zeroed one is full. */
struct xt_ratelimit {
	uint64_t paid_up_ns; /* when its debt will be over */
};

struct xt_ratelimit_charge {
	uint64_t bytes;
	uint64_t messages;
	bool was_woken; /* by the node */
	bool is_pull;	/* so the node's limit and a deadline bound what it sends */
};

void xt_ratelimit_charge(struct xt_ratelimit *limit, const struct xt_ratelimit_charge *charge,
			 uint64_t now_ns);

/* Its channel is not to be polled before this. */
uint64_t xt_ratelimit_resume_ns(const struct xt_ratelimit *limit);
