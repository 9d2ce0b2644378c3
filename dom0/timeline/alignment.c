#include "dom0/timeline/alignment.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

/* How wrong a nominal rate may be: the most by which NTP slews a clock. */
#define NOMINAL_ERROR 500e-6
/* How far the rate may stray from its mean, unseen, between two anchors. */
#define WANDER 2e-6

enum {
	MOST_ANCHORS = 2048,
	KEPT_PARTS = MOST_ANCHORS / 2,
	/* With so many, most of them outvote the nominal rate. */
	VOTING_SEGMENTS = 3,
};

struct knot {
	struct xt_anchor anchor;
	double doubt_cycles; /* from here to the next, because anchors contradict each other */
};

/* The host's cycles in one tick of the node. */
struct rate {
	double value;
	double error;
};

struct xt_alignment {
	double nominal_rate;
	bool has_other_counter;
	struct xt_anchor *anchors;
	size_t anchor_count;
	struct xt_alignment_facts facts;
	struct xt_tsc_map *adopted; /* or NULL */

	/* What is worked out from the anchors. The arrays are as long as theirs. */
	bool is_stale;
	struct rate rate;
	struct knot *knots; /* both of their times ascend */
	size_t knot_count;
	struct rate *slopes;
};

struct xt_alignment *xt_alignment_create(uint32_t node_khz, uint32_t host_khz)
{
	struct xt_alignment *alignment = calloc(1, sizeof(*alignment));

	if (alignment)
		alignment->nominal_rate = node_khz && host_khz ? (double)host_khz / node_khz : 1;
	return alignment;
}

void xt_alignment_destroy(struct xt_alignment *alignment)
{
	if (!alignment)
		return;
	free(alignment->adopted);
	free(alignment->anchors);
	free(alignment->knots);
	free(alignment->slopes);
	free(alignment);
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

static struct xt_aligned extrapolate(const struct knot *knot, uint64_t time, struct rate rate)
{
	double drift = distance(time, knot->anchor.node_time) * (rate.error + rate.value * WANDER);

	return (struct xt_aligned){
		count_from(&knot->anchor, time, rate.value),
		to_cycles((double)knot->anchor.bound_cycles + knot->doubt_cycles + drift),
	};
}

static struct xt_aligned interpolate(const struct knot *knot, uint64_t time, struct rate rate)
{
	const struct xt_anchor *left = &knot[0].anchor;
	const struct xt_anchor *right = &knot[1].anchor;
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
			to_cycles(bound + knot->doubt_cycles),
		};
	}

	uint64_t middle = left->host_tsc + (right->host_tsc - left->host_tsc) / 2;
	return (struct xt_aligned){
		part <= 0.5 ? xt_min(count_from(left, time, rate.value), middle)
			    : xt_max(count_from(right, time, rate.value), middle),
		to_cycles((double)xt_max(left->bound_cycles, right->bound_cycles) +
			  fmin(jump + ticks * rate.error, cycles) + knot->doubt_cycles),
	};
}

static size_t count_knots_until(const struct xt_alignment *alignment, uint64_t time)
{
	size_t low = 0;

	for (size_t high = alignment->knot_count; low < high;) {
		size_t middle = (low + high) / 2;

		if (alignment->knots[middle].anchor.node_time <= time)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static struct xt_aligned map_by_knots(const struct xt_alignment *alignment, uint64_t time)
{
	size_t before = count_knots_until(alignment, time);

	if (before && before < alignment->knot_count)
		return interpolate(&alignment->knots[before - 1], time, alignment->rate);
	return extrapolate(&alignment->knots[before - !!before], time, alignment->rate);
}

static bool agrees(const struct xt_anchor *anchor, struct xt_aligned aligned)
{
	return distance(anchor->host_tsc, aligned.host_tsc) <=
	       (double)anchor->bound_cycles + (double)aligned.bound_cycles;
}

static bool fits_order(const struct xt_alignment *alignment, const struct xt_anchor *anchor,
		       size_t place)
{
	const struct knot *knots = alignment->knots;

	return (!place || (knots[place - 1].anchor.node_time < anchor->node_time &&
			   knots[place - 1].anchor.host_tsc <= anchor->host_tsc)) &&
	       (place == alignment->knot_count || anchor->host_tsc <= knots[place].anchor.host_tsc);
}

static void consider(struct xt_alignment *alignment, const struct xt_anchor *anchor)
{
	size_t place = count_knots_until(alignment, anchor->node_time);
	struct knot *knot = &alignment->knots[place];

	if (alignment->knot_count) {
		struct xt_aligned known = map_by_knots(alignment, anchor->node_time);

		if ((known.bound_cycles <= anchor->bound_cycles && agrees(anchor, known)) ||
		    !fits_order(alignment, anchor, place))
			return;
	}
	memmove(knot + 1, knot, (alignment->knot_count++ - place) * sizeof(*knot));
	*knot = (struct knot){ *anchor };
}

static int compare_slopes(const void *first, const void *second)
{
	double a = ((const struct rate *)first)->value;
	double b = ((const struct rate *)second)->value;

	return (a > b) - (a < b);
}

/* The median, with a vote for each segment that is long enough to have an opinion. */
static struct rate guess_rate(struct xt_alignment *alignment)
{
	size_t count = 0;

	for (size_t i = 1; i < alignment->knot_count; i++) {
		const struct xt_anchor *left = &alignment->knots[i - 1].anchor;
		const struct xt_anchor *right = &alignment->knots[i].anchor;
		double ticks = distance(right->node_time, left->node_time);
		struct rate rate = {
			distance(right->host_tsc, left->host_tsc) / ticks,
			((double)left->bound_cycles + (double)right->bound_cycles) / ticks,
		};

		if (rate.error < rate.value / 100)
			alignment->slopes[count++] = rate;
	}
	if (count < VOTING_SEGMENTS)
		return alignment->rate;
	qsort(alignment->slopes, count, sizeof(*alignment->slopes), compare_slopes);
	return alignment->slopes[count / 2];
}

/* Over all the stretches that have no jump. */
static void measure_rate(struct xt_alignment *alignment)
{
	struct rate guess = guess_rate(alignment);
	double ticks = 0;
	double cycles = 0;
	double slack = 0;

	for (size_t first = 0, last = 0; first < alignment->knot_count; first = ++last) {
		const struct knot *knots = alignment->knots;

		while (last + 1 < alignment->knot_count &&
		       measure_jump(&knots[last].anchor, &knots[last + 1].anchor, guess) == 0)
			last++;
		if (last == first)
			continue;
		ticks += distance(knots[last].anchor.node_time, knots[first].anchor.node_time);
		cycles += distance(knots[last].anchor.host_tsc, knots[first].anchor.host_tsc);
		slack += (double)knots[last].anchor.bound_cycles +
			 (double)knots[first].anchor.bound_cycles;
	}
	alignment->rate = ticks > 0 && slack / ticks <= guess.error
				  ? (struct rate){ cycles / ticks, slack / ticks }
				  : guess;
}

/* Nothing tells whether @anchor is wrong, or the knots that it is out of order with. */
static void spread_doubt(struct xt_alignment *alignment, const struct xt_anchor *anchor)
{
	struct xt_aligned known = map_by_knots(alignment, anchor->node_time);
	size_t place = count_knots_until(alignment, anchor->node_time);

	if (agrees(anchor, known))
		return;

	double doubt = distance(anchor->host_tsc, known.host_tsc) + (double)anchor->bound_cycles;
	alignment->facts.contradictions++;
	for (size_t i = 0; i < alignment->knot_count; i++) {
		struct knot *knot = &alignment->knots[i];
		bool is_out_of_order = (i < place) != (knot->anchor.host_tsc <= anchor->host_tsc);

		if (is_out_of_order || i == place - !!place)
			knot->doubt_cycles = fmax(knot->doubt_cycles, doubt);
	}
}

static void sum_up(struct xt_alignment *alignment)
{
	struct xt_alignment_facts *facts = &alignment->facts;

	for (size_t i = 0; i < alignment->knot_count; i++) {
		const struct xt_anchor *own = &alignment->knots[i].anchor;
		const struct xt_anchor *next =
			&alignment->knots[i + (i + 1 < alignment->knot_count)].anchor;
		uint64_t middle = own->node_time + (next->node_time - own->node_time) / 2;

		facts->jumps += measure_jump(own, next, alignment->rate) > 0;
		facts->bound_cycles = xt_max(
			xt_max(facts->bound_cycles, map_by_knots(alignment, middle).bound_cycles),
			map_by_knots(alignment, own->node_time).bound_cycles);
	}
}

static int compare_times(const void *first, const void *second)
{
	const struct xt_anchor *a = first;
	const struct xt_anchor *b = second;

	if (a->node_time != b->node_time)
		return a->node_time < b->node_time ? -1 : 1;
	return (a->host_tsc > b->host_tsc) - (a->host_tsc < b->host_tsc);
}

static int compare_bounds(const void *first, const void *second)
{
	const struct xt_anchor *a = first;
	const struct xt_anchor *b = second;

	if (a->bound_cycles != b->bound_cycles)
		return a->bound_cycles < b->bound_cycles ? -1 : 1;
	return compare_times(a, b);
}

static void refresh(struct xt_alignment *alignment)
{
	struct xt_alignment_facts *facts = &alignment->facts;

	alignment->is_stale = false;
	alignment->knot_count = 0;
	alignment->rate =
		(struct rate){ alignment->nominal_rate, alignment->nominal_rate * NOMINAL_ERROR };
	qsort(alignment->anchors, alignment->anchor_count, sizeof(*alignment->anchors),
	      compare_bounds);
	*facts = (struct xt_alignment_facts){ facts->anchors, alignment->anchors->method,
					      .last_host_tsc = facts->last_host_tsc };
	if (!alignment->has_other_counter)
		return;

	for (size_t i = 0; i < alignment->anchor_count; i++)
		consider(alignment, &alignment->anchors[i]);
	measure_rate(alignment);
	for (size_t i = 0; i < alignment->anchor_count; i++)
		spread_doubt(alignment, &alignment->anchors[i]);
	sum_up(alignment);
}

static bool is_beside_jump(const struct xt_alignment *alignment, size_t at)
{
	const struct xt_anchor *anchor = &alignment->anchors[at];

	return !at || at + 1 == alignment->anchor_count ||
	       measure_jump(anchor - 1, anchor, alignment->rate) > 0 ||
	       measure_jump(anchor, anchor + 1, alignment->rate) > 0;
}

/* Keep the ends, those beside a jump, and the tightest in each of some equal parts of the run. */
static void thin_out(struct xt_alignment *alignment)
{
	struct xt_anchor *all = alignment->anchors;
	size_t count = alignment->anchor_count;
	bool is_fixed[MOST_ANCHORS];
	size_t kept = 0;

	refresh(alignment);
	qsort(all, count, sizeof(*all), compare_times);
	for (size_t i = 0; i < count; i++)
		is_fixed[i] = is_beside_jump(alignment, i);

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
	if (kept > 3 * MOST_ANCHORS / 4) {
		kept /= 2;
		for (size_t i = 0; i < kept; i++)
			all[i] = all[2 * i];
	}
	alignment->anchor_count = kept;
}

int xt_alignment_add(struct xt_alignment *alignment, const struct xt_anchor *anchor)
{
	if (alignment->anchor_count == MOST_ANCHORS)
		thin_out(alignment);
	alignment->is_stale = alignment->anchor_count;

	size_t count = alignment->anchor_count;
	if (!xt_array_grow(&alignment->anchors, count, sizeof(*alignment->anchors)) ||
	    !xt_array_grow(&alignment->knots, count, sizeof(*alignment->knots)) ||
	    !xt_array_grow(&alignment->slopes, count, sizeof(*alignment->slopes)))
		return -ENOMEM;
	alignment->anchors[alignment->anchor_count++] = *anchor;
	alignment->has_other_counter |= anchor->method != XT_ANCHOR_SAME_COUNTER;
	alignment->facts.anchors++;
	alignment->facts.last_host_tsc = xt_max(alignment->facts.last_host_tsc, anchor->host_tsc);
	alignment->is_stale = true;
	return 0;
}

int xt_alignment_adopt(struct xt_alignment *alignment, const struct xt_tsc_map *map)
{
	struct xt_alignment_facts facts = xt_alignment_describe(alignment);
	size_t confirmations = 0;

	for (size_t i = 0; i < alignment->anchor_count; i++) {
		const struct xt_anchor *anchor = &alignment->anchors[i];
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
	alignment->adopted = malloc(sizeof(*map));
	if (!alignment->adopted)
		return -ENOMEM;
	*alignment->adopted = *map;
	alignment->facts = (struct xt_alignment_facts){ facts.anchors, facts.method,
							.last_host_tsc = facts.last_host_tsc,
							.follows_xen = true };
	return 0;
}

struct xt_aligned xt_alignment_map(struct xt_alignment *alignment, uint64_t node_time)
{
	struct xt_aligned aligned;

	if (alignment->adopted && xt_tsc_map_apply(alignment->adopted, node_time, &aligned))
		return aligned;
	if (alignment->is_stale)
		refresh(alignment);
	if (!alignment->knot_count)
		return (struct xt_aligned){ node_time, alignment->anchor_count ? 0 : UINT64_MAX };
	return map_by_knots(alignment, node_time);
}

struct xt_alignment_facts xt_alignment_describe(struct xt_alignment *alignment)
{
	if (alignment->is_stale)
		refresh(alignment);
	return alignment->facts;
}
