/*
 * Anchoring by round trips
 *
 * A node reads its clock at some moment between our PING and its PONG, so the quickest of a burst
 * gives an anchor. If the node may well read our own counter, and every answer lies between our two
 * readings, it does, and the anchor is exact.
 */
#pragma once

#include "formats/ctf/anchor.h"

static inline uint64_t xt_read_tsc(void)
{
#if defined(__x86_64__) || defined(__i386__)
	/* Without the fence, the reading could pass the receipt of what it is to follow. */
	__asm__ volatile("lfence" ::: "memory");
	return __builtin_ia32_rdtsc();
#else
	return 0;
#endif
}

/* Start it zeroed. */
struct xt_anchoring {
	bool may_share_counter; /* the caller sets it; an answer that disproves it clears it */
	unsigned int trips_left;
	uint64_t sent_tsc; /* 0 unless a PING is on its way */
	uint64_t sent_ns;
	bool has_best;
	struct xt_anchor best;
};

/* Returns whether to send a PING now. */
bool xt_anchoring_wants_ping(struct xt_anchoring *anchoring);

/* Returns true, with the burst's @anchor, after its last trip. */
bool xt_anchoring_take_pong(struct xt_anchoring *anchoring, uint64_t node_time,
			    struct xt_anchor *anchor);

/* The host's TSC at @node_time, by one anchor and the two rates. It saturates. */
uint64_t xt_anchor_extend(const struct xt_anchor *anchor, uint64_t node_time, uint32_t node_khz,
			  uint32_t host_khz);
