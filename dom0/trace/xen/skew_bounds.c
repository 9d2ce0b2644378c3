#include "dom0/trace/xen/skew_bounds.h"

#include <stdlib.h>

#include "formats/base/units.h"

enum {
	/* How many of a vCPU's changes on either side are compared with each. */
	NEIGHBOURS = 48,
	STATED_NEIGHBOURS = 6,
	MAX_BOUNDS = 2 * 1024 * 1024,
	MIN_VIOLATIONS = 3,
	MIN_STATED = 5,
	/* Most wake-ups of an idle CPU take less, and so does a context switch. */
	QUICK_NS = 100 * 1000,
	MIN_STATED_SKEW_NS = 5000,
	MARGIN_NS = 2000,
};

static int64_t lesser(int64_t a, int64_t b)
{
	return a < b ? a : b;
}

static void add(struct xt_skew_bounds *bounds, struct xt_skew_bound bound)
{
	static const enum xt_bound_kind mirrored[] = { XT_BOUND_FORBIDS, XT_BOUND_TIGHT_ABOVE,
						       XT_BOUND_TIGHT_BELOW, XT_BOUND_STATES };
	const struct xt_skew_bound both[] = {
		bound, { -bound.high, -bound.low, bound.other, bound.cpu, mirrored[bound.kind] }
	};

	for (size_t i = 0; i < XT_COUNT(both) && bounds->count < MAX_BOUNDS; i++)
		bounds->oom |= !XT_APPEND(bounds->list, bounds->count, both[i]);
}

/* Of the vCPU's changes that switch_infnext may count from, the nearest to what @run states. */
static const struct xt_skew_sample *find_origin(const struct xt_skew_samples *samples,
						const struct xt_skew_sample *run, bool is_leaving)
{
	const struct xt_skew_sample *nearest = NULL;

	for (int is_later = 0; is_later < 2; is_later++) {
		const struct xt_skew_sample *each = run;

		for (int i = 0;
		     i < STATED_NEIGHBOURS &&
		     (each = xt_skew_samples_at(samples, is_later ? each->later : each->earlier));
		     i++) {
			bool fits = is_leaving ? each->from == XT_RUNNING : each->to == XT_RUNNABLE;

			/* One CPU's own records are in order. */
			if (fits && !(is_later && each->cpu == run->cpu) &&
			    (!nearest || llabs(each->tsc - run->stated_tsc) <
						 llabs(nearest->tsc - run->stated_tsc)))
				nearest = each;
		}
	}
	return nearest;
}

/* A vCPU that sleeps and comes back to the same CPU shows what switch_infnext counts from. */
static bool counts_from_leaving(const struct xt_skew_samples *samples, int64_t quick)
{
	int64_t votes = 0;

	XT_EACH (run, samples->list, samples->count) {
		const struct xt_skew_sample *leaving =
			run->is_stated ? find_origin(samples, run, true) : NULL;

		if (leaving && leaving->cpu == run->cpu && leaving->to != XT_RUNNABLE &&
		    run->tsc - leaving->tsc > 2 * quick)
			votes += run->stated_tsc - leaving->tsc < run->tsc - run->stated_tsc ? 1
											     : -1;
	}
	return votes >= 0;
}

static int compare_numbers(const void *first, const void *second)
{
	return XT_COMPARE(*(const int64_t *)first, *(const int64_t *)second);
}

void xt_skew_bounds_add_stated(struct xt_skew_bounds *bounds, const struct xt_skew_samples *samples,
			       uint32_t khz)
{
	bool is_leaving = counts_from_leaving(samples, (int64_t)xt_ns_to_cycles(QUICK_NS, khz));
	int64_t errors[255];
	size_t error_count = 0;

	XT_EACH (run, samples->list, samples->count) {
		const struct xt_skew_sample *origin =
			run->is_stated && !run->follows_gap ? find_origin(samples, run, is_leaving)
							    : NULL;
		int64_t skew = origin ? run->stated_tsc - origin->tsc : 0;

		if (origin && origin->cpu != run->cpu)
			add(bounds, (struct xt_skew_bound){ skew, skew, run->cpu, origin->cpu,
							    XT_BOUND_STATES });
		else if (origin && error_count < XT_COUNT(errors))
			errors[error_count++] = llabs(skew);
	}
	XT_SORT(errors, error_count, compare_numbers);
	/* With no run to measure it by, a switch may have taken as long as any does. */
	bounds->switch_cycles = error_count  ? (uint64_t)errors[error_count * 3 / 4]
				: is_leaving ? xt_ns_to_cycles(QUICK_NS, khz)
					     : 0;
}

static bool is_wake(const struct xt_skew_sample *sample)
{
	return sample->from != XT_RUNNING && sample->to == XT_RUNNABLE;
}

static void forbid_around(struct xt_skew_bounds *bounds, const struct xt_skew_samples *samples,
			  const struct xt_skew_sample *run)
{
	for (int is_later = 0; is_later < 2; is_later++) {
		const struct xt_skew_sample *each = run;

		for (int i = 0;
		     i < NEIGHBOURS &&
		     (each = xt_skew_samples_at(samples, is_later ? each->later : each->earlier));
		     i++) {
			/* Each pair of runs is visited from both sides. Count it once. */
			if (each->cpu != run->cpu &&
			    (is_wake(each) || (is_later && each->end_tsc > each->tsc)))
				add(bounds, (struct xt_skew_bound){
						    run->tsc - each->end_tsc,
						    run->end_tsc - each->tsc, run->cpu, each->cpu,
						    is_wake(each) ? XT_BOUND_TIGHT_BELOW
								  : XT_BOUND_FORBIDS });
		}
	}
}

/* The next of its vCPU's changes on another CPU that is a wake-up, or with @wants_run, a run. */
static const struct xt_skew_sample *find_next(const struct xt_skew_samples *samples,
					      const struct xt_skew_sample *sample, bool wants_run)
{
	const struct xt_skew_sample *each = sample;

	for (int i = 0; i < NEIGHBOURS && (each = xt_skew_samples_at(samples, each->later)); i++) {
		if (each->cpu != sample->cpu &&
		    (wants_run ? each->to == XT_RUNNING : is_wake(each)))
			break;
	}
	return each && each->cpu != sample->cpu ? each : NULL;
}

/* The first one's CPU is behind by @cycles or more. */
static void add_lag(struct xt_skew_bounds *bounds, const struct xt_skew_sample *behind,
		    const struct xt_skew_sample *ahead, int64_t cycles, bool is_one_sided)
{
	add(bounds, (struct xt_skew_bound){ -cycles, is_one_sided ? cycles + 1 : 1, behind->cpu,
					    ahead->cpu });
}

/*
 * A skew that is longer than a run moves the wake-up past that run, so one run has no wake-up and
 * another has two.
 */
static void forbid_disorder(struct xt_skew_bounds *bounds, const struct xt_skew_samples *samples,
			    const struct xt_skew_sample *sample, bool is_one_sided)
{
	const struct xt_skew_sample *earlier = xt_skew_samples_at(samples, sample->earlier);
	const struct xt_skew_sample *other = NULL;

	if (sample->from == XT_RUNNABLE && earlier->to != XT_RUNNING &&
	    (other = find_next(samples, sample, false)))
		add_lag(bounds, sample, other, other->tsc - sample->tsc, is_one_sided);
	if (!is_wake(sample) || earlier->to != XT_RUNNABLE)
		return;

	/* A vCPU's first run needs no wake-up to make sense, but this may be its late one. */
	const struct xt_skew_sample *leaving = xt_skew_samples_at(samples, earlier->earlier);
	const struct xt_skew_sample *run =
		leaving ? xt_skew_samples_at(samples, leaving->earlier) : NULL;
	if (run && !run->earlier && run->to == XT_RUNNING && run->cpu != earlier->cpu) {
		add_lag(bounds, run, earlier, earlier->tsc - run->tsc, is_one_sided);
		return;
	}
	if (!(other = find_next(samples, sample, true)) ||
	    other != xt_skew_samples_at(samples, sample->later))
		other = find_next(samples, sample = earlier, true);
	if (other)
		add_lag(bounds, sample, other, other->end_tsc - sample->tsc, is_one_sided);
}

void xt_skew_bounds_add_forbidden(struct xt_skew_bounds *bounds,
				  const struct xt_skew_samples *samples)
{
	/* So that the limit leaves some for every part of the capture, and so for every CPU. */
	size_t stride = samples->count * NEIGHBOURS / (2 * (size_t)MAX_BOUNDS) + 1;
	size_t runs = 0;

	XT_EACH (run, samples->list, samples->count) {
		if (run->end_tsc > run->tsc && runs++ % stride == 0)
			forbid_around(bounds, samples, run);
	}
}

void xt_skew_bounds_add_guessed(struct xt_skew_bounds *bounds,
				const struct xt_skew_samples *samples, bool is_one_sided)
{
	XT_EACH (each, samples->list, samples->count) {
		if (each->is_within && xt_skew_samples_contradict(samples, each))
			forbid_disorder(bounds, samples, each, is_one_sided);
	}
}

/* Those that state a skew come last. */
static int compare_bounds(const void *first, const void *second)
{
	const struct xt_skew_bound *a = first;
	const struct xt_skew_bound *b = second;

	return (a->kind == XT_BOUND_STATES) - (b->kind == XT_BOUND_STATES)
		       ?: compare_numbers(&a->low, &b->low);
}

static size_t count_violations(const struct xt_skew_bound *list, size_t count, int64_t skew)
{
	size_t violations = 0;

	for (size_t i = 0; i < count; i++)
		violations += list[i].low < skew && skew < list[i].high;
	return violations;
}

/* Skews that no bound forbids, and the quick wake-ups that speak for either edge. */
struct hole {
	int64_t low;
	int64_t high;
	size_t low_support;
	size_t high_support;
};

/* The hole in front of @next, which may be the end. Those from @first on close it below. */
static struct hole measure_hole(const struct xt_skew_bound *first, const struct xt_skew_bound *next,
				const struct xt_skew_bound *end, int64_t low, int64_t quick)
{
	struct hole hole = { low, next < end ? next->low : INT64_MAX / 4 };

	for (const struct xt_skew_bound *each = first; each < next; each++)
		hole.low_support += each->kind == XT_BOUND_TIGHT_ABOVE && each->high >= low - quick;
	/* It ends with the next hole, so that each bound is counted once. */
	for (int64_t high = hole.high; next < end && next->low <= lesser(high, hole.high + quick);
	     next++) {
		hole.high_support += next->kind == XT_BOUND_TIGHT_BELOW;
		high = next->high > high ? next->high : high;
	}
	return hole;
}

static struct hole find_best_hole(const struct xt_skew_bound *list, size_t count, int64_t quick)
{
	const struct xt_skew_bound *first = list;
	struct hole best = { 0 };
	int64_t low = -INT64_MAX / 4;

	for (const struct xt_skew_bound *next = list; next <= list + count; next++) {
		if (next == list + count || next->low >= low) {
			struct hole hole = measure_hole(first, next, list + count, low, quick);

			if (hole.low_support + hole.high_support >
			    best.low_support + best.high_support)
				best = hole;
			first = next;
		}
		if (next < list + count && next->high > low)
			low = next->high;
	}
	return best;
}

/* The skew nearest to @usual that no bound forbids. */
static int64_t fit_nearest(const struct xt_skew_bound *list, size_t count, int64_t usual,
			   int64_t margin)
{
	int64_t before = -INT64_MAX / 4;

	for (size_t i = 0; i < count;) {
		int64_t low = list[i].low;
		int64_t high = list[i].high;

		while (++i < count && list[i].low < high)
			high = list[i].high > high ? list[i].high : high;
		if (low < usual && usual < high)
			return usual - low < high - usual
				       ? low - lesser(margin, (low - before) / 2)
				       : high + lesser(margin, i < count ? (list[i].low - high) / 2
									 : margin);
		before = high;
	}
	return usual;
}

static int64_t fit_forbidden(const struct xt_skew_bound *list, size_t count, int64_t usual,
			     uint64_t wake_ns, uint32_t khz)
{
	int64_t margin = (int64_t)xt_ns_to_cycles(MARGIN_NS, khz);

	if (!wake_ns)
		return fit_nearest(list, count, usual, margin);

	int64_t quick = (int64_t)xt_ns_to_cycles(wake_ns, khz);
	struct hole hole = find_best_hole(list, count, quick);
	int64_t half = (hole.high - hole.low) / 2;

	if (count_violations(list, count, usual) < MIN_VIOLATIONS ||
	    hole.low_support + hole.high_support < MIN_VIOLATIONS)
		return usual;
	if (hole.low_support && hole.high_support && half <= quick)
		return hole.low + half;
	/* With wake-ups in one direction only, the quickest is taken to have been at once. */
	margin = lesser(margin, half);
	return hole.high_support >= hole.low_support ? hole.high - margin : hole.low + margin;
}

int64_t xt_skew_bounds_fit(struct xt_skew_bound *list, size_t count, int64_t usual,
			   uint64_t switch_cycles, uint64_t wake_ns, uint32_t khz)
{
	size_t forbidding = 0;

	XT_SORT(list, count, compare_bounds);
	while (forbidding < count && list[forbidding].kind != XT_BOUND_STATES)
		forbidding++;

	const struct xt_skew_bound *stated = list + forbidding;
	size_t stated_count = count - forbidding;
	if (stated_count >= MIN_STATED) {
		int64_t median = stated[stated_count / 2].low;
		uint64_t error = 2 * switch_cycles + xt_ns_to_cycles(MIN_STATED_SKEW_NS, khz) +
				 (stated[stated_count * 3 / 4].low - stated[stated_count / 4].low);

		if ((uint64_t)llabs(median - usual) > error &&
		    !count_violations(list, forbidding, median))
			usual = median;
	}
	return fit_forbidden(list, forbidding, usual, wake_ns, khz);
}
