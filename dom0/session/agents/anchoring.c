#include "dom0/session/agents/anchoring.h"

#include "formats/base/clock.h"

bool xt_anchoring_wants_ping(struct xt_anchoring *anchoring)
{
	if (!anchoring->trips_left || anchoring->sent_tsc)
		return false;
	anchoring->sent_ns = xt_monotonic_ns();
	anchoring->sent_tsc = xt_read_tsc();
	return true;
}

bool xt_anchoring_take_pong(struct xt_anchoring *anchoring, uint64_t node_time,
			    struct xt_anchor *anchor)
{
	uint64_t sent_tsc = anchoring->sent_tsc;
	uint64_t now_tsc = xt_max(xt_read_tsc(), sent_tsc);
	uint64_t half = (now_tsc - sent_tsc + 1) / 2;

	anchoring->sent_tsc = 0;
	anchoring->may_share_counter &= node_time >= sent_tsc && node_time <= now_tsc;
	if (!anchoring->has_best || half < anchoring->best.bound_cycles)
		anchoring->best = (struct xt_anchor){ node_time, sent_tsc + half, half,
						      XT_ANCHOR_ROUND_TRIP };
	anchoring->has_best = --anchoring->trips_left;
	if (anchoring->trips_left)
		return false;
	*anchor = anchoring->may_share_counter
			  ? (struct xt_anchor){ node_time, node_time, 0, XT_ANCHOR_SAME_COUNTER }
			  : anchoring->best;
	return true;
}

uint64_t xt_anchor_extend(const struct xt_anchor *anchor, uint64_t node_time, uint32_t node_khz,
			  uint32_t host_khz)
{
	long double tsc =
		(long double)anchor->host_tsc +
		((long double)node_time - (long double)anchor->node_time) * host_khz / node_khz;

	return tsc <= 0 ? 0 : tsc >= (long double)UINT64_MAX ? UINT64_MAX : (uint64_t)tsc;
}
