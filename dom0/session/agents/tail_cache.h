/*
 * A tail cache: the newest packets of a followed flight recorder, in home's memory
 *
 * The node keeps the real ring. But the events that matter most are those just before it crashes,
 * and then only home has them. While its channel lags, it sends some of them ahead of their turn.
 */
#pragma once

#include "formats/recording/node_dir.h"

struct xt_packet_queue {
	struct xt_cached_packet *oldest;
	struct xt_cached_packet *newest;
	uint64_t bytes;
};

/* Start it zeroed. */
struct xt_tail_cache {
	struct xt_packet_queue in_order;
	struct xt_packet_queue ahead;
};

static inline uint64_t xt_tail_cache_bytes(const struct xt_tail_cache *cache)
{
	return cache->in_order.bytes + cache->ahead.bytes;
}

/* It drops the oldest to stay within @max_bytes. Returns 0 or -ENOMEM. */
int xt_tail_cache_add(struct xt_tail_cache *cache, bool is_ahead, const struct xt_packet *head,
		      struct xt_span packet, uint64_t max_bytes);

/*
 * Give @node_dir those that are later than all that it has. A pull goes on after the last of them,
 * so those that came ahead are left out if @may_be_pulled. Only home's own faults are errors.
 */
int xt_tail_cache_pour(const struct xt_tail_cache *cache, struct xt_node_dir *node_dir,
		       bool may_be_pulled, struct xt_error *err);

void xt_tail_cache_release(struct xt_tail_cache *cache);
