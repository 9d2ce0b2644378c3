/*
 * Anchoring by round trips
 *
 * A node reads its clock at some moment between our PING and its PONG, so the quickest of a burst
 * gives an anchor. If the node may well read our own counter, and every answer lies between our two
 * readings, it does, and the anchor is exact.
 */
#pragma once

#include "formats/ctf/anchor.h"

/* Start it zeroed. */
struct xt_anchoring {
	bool may_share_counter; /* the caller sets it; an answer that disproves it clears it */
	unsigned int trips_left;
	uint64_t sent_tsc; /* 0 unless a PING is on its way */
	uint64_t sent_ns;
	bool has_best;
	struct xt_anchor best;
};

/* The host's TSC at @node_time, by one anchor and the two rates. It saturates. */
static inline uint64_t xt_anchor_extend(const struct xt_anchor *anchor, uint64_t node_time,
					uint32_t node_khz, uint32_t host_khz)
{
	long double tsc =
		(long double)anchor->host_tsc +
		((long double)node_time - (long double)anchor->node_time) * host_khz / node_khz;

	return tsc <= 0 ? 0 : tsc >= (long double)UINT64_MAX ? UINT64_MAX : (uint64_t)tsc;
}
