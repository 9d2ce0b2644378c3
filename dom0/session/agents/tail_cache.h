/*
 * A tail cache: the newest packets of a followed flight recorder, in home's memory
 *
 * The node keeps the real ring. But the events that matter most are those just before it crashes,
 * and then only home has them.
 */
#pragma once

#include "formats/recording/node_dir.h"

/* Start it zeroed. */
struct xt_tail_cache {
	struct xt_cached_packet *oldest;
	struct xt_cached_packet *newest;
	uint64_t bytes;
};

/* It drops the oldest to stay within @max_bytes. Returns 0 or -ENOMEM. */
int xt_tail_cache_add(struct xt_tail_cache *cache, const struct xt_packet *head,
		      struct xt_span packet, uint64_t max_bytes);

/* Give @node_dir those that are later than all that it has. Only home's own faults are errors. */
int xt_tail_cache_pour(const struct xt_tail_cache *cache, struct xt_node_dir *node_dir,
		       struct xt_error *err);

void xt_tail_cache_release(struct xt_tail_cache *cache);
