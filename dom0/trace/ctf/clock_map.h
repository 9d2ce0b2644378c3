/*
 * Clock map: from a node's clock to the host's TSC
 *
 * Anchors are tried from the tightest on. One becomes a sync point of the mapping only if it knows
 * better than the sync points so far, or disagrees with them, so a loose one cannot spoil tight
 * ones.
 *
 * - Between two sync points that the clock's rate explains, times are interpolated.
 * - Between two that it does not, the clock jumped, and nothing tells when. A time is counted from
 *   the nearer sync point, and the bound includes the jump.
 * - Beyond the ends, the bound grows with what is not known of the rate.
 * - An anchor that would turn time back is no sync point, and widens the bound where it
 * contradicts.
 *
 * A bound takes the rate to be steady between anchors that agree. Any anchors at all are safe.
 */
#pragma once

#include "dom0/trace/ctf/tsc_map.h"
#include "formats/ctf/anchor.h"

struct xt_clock_map;

struct xt_clock_map_facts {
	uint64_t anchors;	      /* with none, the rest is 0 */
	enum xt_anchor_method method; /* of the tightest */
	uint64_t bound_cycles;	      /* the widest from the first anchor to the last */
	uint64_t last_host_tsc;
	uint64_t jumps;
	uint64_t contradictions;
	bool follows_xen; /* it has adopted a map, and the anchors only confirm that */
};

/* The nominal rates; if either is 0 they are taken to be equal. NULL means no memory. */
struct xt_clock_map *xt_clock_map_create(uint32_t node_khz, uint32_t host_khz);
void xt_clock_map_destroy(struct xt_clock_map *clock_map); /* accepts NULL */

/* In any order. Memory is bounded, by thinning them out. Returns 0 or -ENOMEM. */
int xt_clock_map_add(struct xt_clock_map *clock_map, const struct xt_anchor *anchor);

/*
 * After the last anchor: let @map, which is copied, rule wherever it has an answer. Returns 0,
 * -ENOMEM, or -EINVAL if there is no anchor to confirm it or one contradicts it.
 */
int xt_clock_map_adopt(struct xt_clock_map *clock_map, const struct xt_tsc_map *map);

/*
 * Without a map, a later time never gives an earlier TSC, until another anchor is added.
 * With no anchor, the time is given back with a bound of UINT64_MAX. The first call after an
 * addition does the work.
 */
struct xt_aligned xt_clock_map_map(struct xt_clock_map *clock_map, uint64_t node_time);

struct xt_clock_map_facts xt_clock_map_describe(struct xt_clock_map *clock_map);
