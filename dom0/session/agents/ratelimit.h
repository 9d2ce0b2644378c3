/*
 * A rate limit: how much of home's one thread a node may take
 *
 * What a node does has a price in time, of several times what it costs home. It may be a second
 * in debt, and beyond that its channel is left alone until time has paid the excess. Nothing is
 * lost by that: the node's data waits in its spool.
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

void xt_ratelimit_charge(struct xt_ratelimit *ratelimit, const struct xt_ratelimit_charge *turn,
			 uint64_t now_ns);

/* The node is not to be heard before this. */
uint64_t xt_ratelimit_rest_end_ns(const struct xt_ratelimit *ratelimit);
