#include "dom0/trace/ctf/clock_map.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

/* How wrong a nominal rate may be: the most by which NTP slews a clock. */
#define NOMINAL_ERROR 500e-6
/* How far the rate may stray from its mean, unseen, between two anchors. */
#define WANDER 2e-6

enum {
	MAX_ANCHORS = 2048,
	KEPT_PARTS = MAX_ANCHORS / 2,
	/* From so many segments on, their median replaces the nominal rate. */
	VOTING_SEGMENTS = 3,
};

struct sync_point {
	struct xt_anchor anchor;
	double doubt_cycles; /* from here to the next, because anchors contradict each other */
};

/* The host's cycles in one tick of the node. */
struct rate {
	double value;
	double error;
};

struct xt_clock_map {
	double nominal_rate;
	bool has_other_counter;
	struct xt_anchor *anchors;
	size_t anchor_count;
	struct xt_clock_map_facts facts;
	struct xt_tsc_map *adopted; /* or NULL */

	/* What is worked out from the anchors. The arrays are as long as theirs. */
	bool is_stale;
	struct rate rate;
	struct sync_point *sync_points; /* both of their times ascend */
	size_t sync_point_count;
	struct rate *slopes;
};

struct xt_clock_map *xt_clock_map_create(uint32_t node_khz, uint32_t host_khz)
{
	struct xt_clock_map *clock_map = calloc(1, sizeof(*clock_map));

	if (clock_map)
		clock_map->nominal_rate = node_khz && host_khz ? (double)host_khz / node_khz : 1;
	return clock_map;
}

void xt_clock_map_destroy(struct xt_clock_map *clock_map)
{
	if (!clock_map)
		return;
	free(clock_map->adopted);
	free(clock_map->anchors);
	free(clock_map->sync_points);
	free(clock_map->slopes);
	free(clock_map);
}

static uint64_t to_cycles(double cycles)
{
	return cycles < 0x1p64 ? (uint64_t)(cycles + 0.5) : UINT64_MAX;
}

static double distance(uint64_t a, uint64_t b)
{
	return (double)(a > b ? a - b : b - a);
}

static uint64_t count_from(const struct xt_anchor *anchor, uint64_t time, double rate)
{
	uint64_t cycles = to_cycles(distance(time, anchor->node_time) * rate);

	return time < anchor->node_time
		       ? anchor->host_tsc - xt_min(cycles, anchor->host_tsc)
		       : anchor->host_tsc + xt_min(cycles, UINT64_MAX - anchor->host_tsc);
}

/* By how many cycles the clock jumped between two anchors; 0 if @rate explains them. */
static double measure_jump(const struct xt_anchor *left, const struct xt_anchor *right,
			   struct rate rate)
{
	double ticks = distance(right->node_time, left->node_time);
	double cycles = distance(right->host_tsc, left->host_tsc);
	double excess = fabs(cycles - ticks * rate.value);
	double allowed = (double)left->bound_cycles + (double)right->bound_cycles +
			 ticks * rate.error + cycles * WANDER;

	return excess > allowed ? excess : 0;
}

static struct xt_aligned extrapolate(const struct sync_point *sync_point, uint64_t time,
				     struct rate rate)
{
	double drift =
		distance(time, sync_point->anchor.node_time) * (rate.error + rate.value * WANDER);

	return (struct xt_aligned){
		count_from(&sync_point->anchor, time, rate.value),
		to_cycles((double)sync_point->anchor.bound_cycles + sync_point->doubt_cycles +
			  drift),
	};
}

static struct xt_aligned interpolate(const struct sync_point *sync_point, uint64_t time,
				     struct rate rate)
{
	const struct xt_anchor *left = &sync_point[0].anchor;
	const struct xt_anchor *right = &sync_point[1].anchor;
	double cycles = distance(right->host_tsc, left->host_tsc);
	double ticks = distance(right->node_time, left->node_time);
	double part = distance(time, left->node_time) / ticks;
	double jump = measure_jump(left, right, rate);

	if (jump == 0) {
		double bound = (1 - part) * (double)left->bound_cycles +
			       part * (double)right->bound_cycles +
			       fmin(part, 1 - part) * cycles * WANDER;

		return (struct xt_aligned){
			xt_min(count_from(left, time, cycles / ticks), right->host_tsc),
			to_cycles(bound + sync_point->doubt_cycles),
		};
	}

	uint64_t middle = left->host_tsc + (right->host_tsc - left->host_tsc) / 2;
	return (struct xt_aligned){
		part <= 0.5 ? xt_min(count_from(left, time, rate.value), middle)
			    : xt_max(count_from(right, time, rate.value), middle),
		to_cycles((double)xt_max(left->bound_cycles, right->bound_cycles) +
			  fmin(jump + ticks * rate.error, cycles) + sync_point->doubt_cycles),
	};
}

static size_t count_sync_points_until(const struct xt_clock_map *clock_map, uint64_t time)
{
	size_t low = 0;

	for (size_t high = clock_map->sync_point_count; low < high;) {
		size_t middle = (low + high) / 2;

		if (clock_map->sync_points[middle].anchor.node_time <= time)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static struct xt_aligned map_by_sync_points(const struct xt_clock_map *clock_map, uint64_t time)
{
	size_t before = count_sync_points_until(clock_map, time);

	if (before && before < clock_map->sync_point_count)
		return interpolate(&clock_map->sync_points[before - 1], time, clock_map->rate);
	return extrapolate(&clock_map->sync_points[before - !!before], time, clock_map->rate);
}

static bool agrees(const struct xt_anchor *anchor, struct xt_aligned aligned)
{
	return distance(anchor->host_tsc, aligned.host_tsc) <=
	       (double)anchor->bound_cycles + (double)aligned.bound_cycles;
}

static bool fits_order(const struct xt_clock_map *clock_map, const struct xt_anchor *anchor,
		       size_t place)
{
	const struct sync_point *sync_points = clock_map->sync_points;

	return (!place || (sync_points[place - 1].anchor.node_time < anchor->node_time &&
			   sync_points[place - 1].anchor.host_tsc <= anchor->host_tsc)) &&
	       (place == clock_map->sync_point_count ||
		anchor->host_tsc <= sync_points[place].anchor.host_tsc);
}

static void consider(struct xt_clock_map *clock_map, const struct xt_anchor *anchor)
{
	size_t place = count_sync_points_until(clock_map, anchor->node_time);
	struct sync_point *sync_point = &clock_map->sync_points[place];

	if (clock_map->sync_point_count) {
		struct xt_aligned known = map_by_sync_points(clock_map, anchor->node_time);

		if ((known.bound_cycles <= anchor->bound_cycles && agrees(anchor, known)) ||
		    !fits_order(clock_map, anchor, place))
			return;
	}
	memmove(sync_point + 1, sync_point,
		(clock_map->sync_point_count++ - place) * sizeof(*sync_point));
	*sync_point = (struct sync_point){ *anchor };
}

static int compare_slopes(const void *first, const void *second)
{
	double a = ((const struct rate *)first)->value;
	double b = ((const struct rate *)second)->value;

	return XT_COMPARE(a, b);
}

/* The median slope of the segments that are long enough to measure one. */
static struct rate guess_rate(struct xt_clock_map *clock_map)
{
	size_t count = 0;

	for (size_t i = 1; i < clock_map->sync_point_count; i++) {
		const struct xt_anchor *left = &clock_map->sync_points[i - 1].anchor;
		const struct xt_anchor *right = &clock_map->sync_points[i].anchor;
		double ticks = distance(right->node_time, left->node_time);
		struct rate rate = {
			distance(right->host_tsc, left->host_tsc) / ticks,
			((double)left->bound_cycles + (double)right->bound_cycles) / ticks,
		};

		if (rate.error < rate.value / 100)
			clock_map->slopes[count++] = rate;
	}
	if (count < VOTING_SEGMENTS)
		return clock_map->rate;
	XT_SORT(clock_map->slopes, count, compare_slopes);
	return clock_map->slopes[count / 2];
}

/* Over all the stretches that have no jump. */
static void measure_rate(struct xt_clock_map *clock_map)
{
	struct rate guess = guess_rate(clock_map);
	double ticks = 0;
	double cycles = 0;
	double slack = 0;

	for (size_t first = 0, last = 0; first < clock_map->sync_point_count; first = ++last) {
		const struct sync_point *sync_points = clock_map->sync_points;

		while (last + 1 < clock_map->sync_point_count &&
		       measure_jump(&sync_points[last].anchor, &sync_points[last + 1].anchor,
				    guess) == 0)
			last++;
		if (last == first)
			continue;
		ticks += distance(sync_points[last].anchor.node_time,
				  sync_points[first].anchor.node_time);
		cycles += distance(sync_points[last].anchor.host_tsc,
				   sync_points[first].anchor.host_tsc);
		slack += (double)sync_points[last].anchor.bound_cycles +
			 (double)sync_points[first].anchor.bound_cycles;
	}
	clock_map->rate = ticks > 0 && slack / ticks <= guess.error
				  ? (struct rate){ cycles / ticks, slack / ticks }
				  : guess;
}

/* Nothing tells whether @anchor is wrong, or the sync points that it is out of order with. */
static void spread_doubt(struct xt_clock_map *clock_map, const struct xt_anchor *anchor)
{
	struct xt_aligned known = map_by_sync_points(clock_map, anchor->node_time);
	size_t place = count_sync_points_until(clock_map, anchor->node_time);

	if (agrees(anchor, known))
		return;

	double doubt = distance(anchor->host_tsc, known.host_tsc) + (double)anchor->bound_cycles;
	clock_map->facts.contradictions++;
	for (size_t i = 0; i < clock_map->sync_point_count; i++) {
		struct sync_point *sync_point = &clock_map->sync_points[i];
		bool is_out_of_order =
			(i < place) != (sync_point->anchor.host_tsc <= anchor->host_tsc);

		if (is_out_of_order || i == place - !!place)
			sync_point->doubt_cycles = fmax(sync_point->doubt_cycles, doubt);
	}
}

static void sum_up(struct xt_clock_map *clock_map)
{
	struct xt_clock_map_facts *facts = &clock_map->facts;

	for (size_t i = 0; i < clock_map->sync_point_count; i++) {
		const struct xt_anchor *own = &clock_map->sync_points[i].anchor;
		const struct xt_anchor *next =
			&clock_map->sync_points[i + (i + 1 < clock_map->sync_point_count)].anchor;
		uint64_t middle = own->node_time + (next->node_time - own->node_time) / 2;

		facts->jumps += measure_jump(own, next, clock_map->rate) > 0;
		facts->bound_cycles =
			xt_max(xt_max(facts->bound_cycles,
				      map_by_sync_points(clock_map, middle).bound_cycles),
			       map_by_sync_points(clock_map, own->node_time).bound_cycles);
	}
}

static int compare_times(const void *first, const void *second)
{
	const struct xt_anchor *a = first;
	const struct xt_anchor *b = second;

	return XT_COMPARE(a->node_time, b->node_time) ?: XT_COMPARE(a->host_tsc, b->host_tsc);
}

static int compare_bounds(const void *first, const void *second)
{
	const struct xt_anchor *a = first;
	const struct xt_anchor *b = second;

	return XT_COMPARE(a->bound_cycles, b->bound_cycles) ?: compare_times(a, b);
}

static void refresh(struct xt_clock_map *clock_map)
{
	struct xt_clock_map_facts *facts = &clock_map->facts;

	clock_map->is_stale = false;
	clock_map->sync_point_count = 0;
	clock_map->rate =
		(struct rate){ clock_map->nominal_rate, clock_map->nominal_rate * NOMINAL_ERROR };
	XT_SORT(clock_map->anchors, clock_map->anchor_count, compare_bounds);
	*facts = (struct xt_clock_map_facts){ facts->anchors, clock_map->anchors->method,
					      .last_host_tsc = facts->last_host_tsc };
	if (!clock_map->has_other_counter)
		return;

	for (size_t i = 0; i < clock_map->anchor_count; i++)
		consider(clock_map, &clock_map->anchors[i]);
	measure_rate(clock_map);
	for (size_t i = 0; i < clock_map->anchor_count; i++)
		spread_doubt(clock_map, &clock_map->anchors[i]);
	sum_up(clock_map);
}

static bool is_beside_jump(const struct xt_clock_map *clock_map, size_t at)
{
	const struct xt_anchor *anchor = &clock_map->anchors[at];

	return !at || at + 1 == clock_map->anchor_count ||
	       measure_jump(anchor - 1, anchor, clock_map->rate) > 0 ||
	       measure_jump(anchor, anchor + 1, clock_map->rate) > 0;
}

/* Keep the ends, those beside a jump, and the tightest in each of some equal parts of the run. */
static void thin_out(struct xt_clock_map *clock_map)
{
	struct xt_anchor *all = clock_map->anchors;
	size_t count = clock_map->anchor_count;
	bool is_fixed[MAX_ANCHORS];
	size_t kept = 0;

	refresh(clock_map);
	XT_SORT(all, count, compare_times);
	for (size_t i = 0; i < count; i++)
		is_fixed[i] = is_beside_jump(clock_map, i);

	uint64_t part =
		1 + to_cycles(distance(all[count - 1].host_tsc, all->host_tsc) / KEPT_PARTS);
	for (size_t i = 0; i < count; i++) {
		if (!kept || is_fixed[i] || is_fixed[kept - 1] ||
		    all[i].host_tsc / part != all[kept - 1].host_tsc / part) {
			is_fixed[kept] = is_fixed[i];
			all[kept++] = all[i];
		} else if (all[i].bound_cycles < all[kept - 1].bound_cycles) {
			all[kept - 1] = all[i];
		}
	}
	/* Only nonsense has so many jumps. */
	if (kept > 3 * MAX_ANCHORS / 4) {
		kept /= 2;
		for (size_t i = 0; i < kept; i++)
			all[i] = all[2 * i];
	}
	clock_map->anchor_count = kept;
}

int xt_clock_map_add(struct xt_clock_map *clock_map, const struct xt_anchor *anchor)
{
	if (clock_map->anchor_count == MAX_ANCHORS)
		thin_out(clock_map);
	clock_map->is_stale = clock_map->anchor_count;

	size_t count = clock_map->anchor_count;
	if (!xt_array_grow(&clock_map->anchors, count, sizeof(*clock_map->anchors)) ||
	    !xt_array_grow(&clock_map->sync_points, count, sizeof(*clock_map->sync_points)) ||
	    !xt_array_grow(&clock_map->slopes, count, sizeof(*clock_map->slopes)))
		return -ENOMEM;
	clock_map->anchors[clock_map->anchor_count++] = *anchor;
	clock_map->has_other_counter |= anchor->method != XT_ANCHOR_SAME_COUNTER;
	clock_map->facts.anchors++;
	clock_map->facts.last_host_tsc = xt_max(clock_map->facts.last_host_tsc, anchor->host_tsc);
	clock_map->is_stale = true;
	return 0;
}

int xt_clock_map_adopt(struct xt_clock_map *clock_map, const struct xt_tsc_map *map)
{
	struct xt_clock_map_facts facts = xt_clock_map_describe(clock_map);
	size_t confirmations = 0;

	XT_EACH (anchor, clock_map->anchors, clock_map->anchor_count) {
		struct xt_aligned aligned;

		if (anchor->host_tsc < map->pieces[0].setting.tsc ||
		    anchor->host_tsc > map->pieces[map->count - 1].to_tsc)
			continue;
		if (!xt_tsc_map_apply(map, anchor->node_time, &aligned) || !agrees(anchor, aligned))
			return -EINVAL;
		confirmations++;
	}
	if (!confirmations)
		return -EINVAL;
	clock_map->adopted = malloc(sizeof(*map));
	if (!clock_map->adopted)
		return -ENOMEM;
	*clock_map->adopted = *map;
	clock_map->facts = (struct xt_clock_map_facts){ facts.anchors, facts.method,
							.last_host_tsc = facts.last_host_tsc,
							.follows_xen = true };
	return 0;
}

struct xt_aligned xt_clock_map_map(struct xt_clock_map *clock_map, uint64_t node_time)
{
	struct xt_aligned aligned;

	if (clock_map->adopted && xt_tsc_map_apply(clock_map->adopted, node_time, &aligned))
		return aligned;
	if (clock_map->is_stale)
		refresh(clock_map);
	if (!clock_map->sync_point_count)
		return (struct xt_aligned){ node_time, clock_map->anchor_count ? 0 : UINT64_MAX };
	return map_by_sync_points(clock_map, node_time);
}

struct xt_clock_map_facts xt_clock_map_describe(struct xt_clock_map *clock_map)
{
	if (clock_map->is_stale)
		refresh(clock_map);
	return clock_map->facts;
}
