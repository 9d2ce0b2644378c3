#include "dom0/trace/xen/skew.h"

#include <stdlib.h>

#include "dom0/trace/xen/skew_bounds.h"
#include "formats/base/units.h"

/* Nearly every host has no skew, and a glance at the start of its capture says so. */
#define GLANCE_BYTES (2 * XT_MIB)

enum {
	GLANCE_SAMPLES = 16 * 1024,
	MAX_SAMPLES = 256 * 1024,
	PROOF_WEIGHT = 3,
	MIN_IMPOSSIBLE = 3,
	/*
	 * A fit is accepted if at most a quarter of the contradictions remain. At a fiftieth, no
	 * other is tried.
	 */
	FAIR_FIT_DIVISOR = 4,
	GOOD_FIT_DIVISOR = 50,
	/* Only for thresholds, when the rate is not known. */
	DEFAULT_KHZ = 3000000,
};

struct cpu {
	size_t first; /* of its bounds */
	size_t count;
	size_t links; /* bounds against CPUs that have been fitted */
	bool is_fitted;
	int64_t skew;
};

struct fitting {
	struct xt_skew_samples samples;
	struct xt_skew_bounds bounds;
	uint32_t khz;
	uint64_t wake_ns;
	size_t cpu_count;
	struct cpu cpus[XT_MAX_CPUS];
	int64_t best_skews[XT_MAX_CPUS];
};

static int compare_cpus(const void *first, const void *second)
{
	return ((const struct xt_skew_bound *)first)->cpu -
	       ((const struct xt_skew_bound *)second)->cpu;
}

/* The CPU of which most is known, against those that have been fitted; or NULL. */
static struct cpu *choose_next(struct fitting *fitting)
{
	struct cpu *best = NULL;

	XT_EACH (cpu, fitting->cpus, fitting->cpu_count) {
		if (!cpu->is_fitted && (!best || cpu->links > best->links ||
					(cpu->links == best->links && cpu->count > best->count)))
			best = cpu;
	}
	return best;
}

/* Counters differ by socket, and a socket's CPUs are numbered in a row. */
static int64_t guess_from_neighbour(const struct fitting *fitting, size_t id)
{
	for (size_t distance = 1; distance < fitting->cpu_count; distance++) {
		if (distance <= id && fitting->cpus[id - distance].is_fitted)
			return fitting->cpus[id - distance].skew;
		if (id + distance < fitting->cpu_count && fitting->cpus[id + distance].is_fitted)
			return fitting->cpus[id + distance].skew;
	}
	return 0;
}

static void fit_cpu(struct fitting *fitting, struct cpu *cpu)
{
	struct xt_skew_bound *list = fitting->bounds.list + cpu->first;
	size_t count = 0;

	for (size_t i = 0; i < cpu->count; i++) {
		struct cpu *other = &fitting->cpus[list[i].other];

		other->links++;
		if (!other->is_fitted)
			continue;
		list[count] = list[i];
		list[count].low += other->skew;
		list[count++].high += other->skew;
	}
	cpu->skew = guess_from_neighbour(fitting, cpu - fitting->cpus);

	int64_t skew =
		count ? xt_skew_bounds_fit(list, count, cpu->skew, fitting->bounds.switch_cycles,
					   fitting->wake_ns, fitting->khz)
		      : cpu->skew;
	cpu->skew = llabs(skew) < XT_MAX_SKEW_CYCLES / 2 ? skew : cpu->skew;
	cpu->is_fitted = true;
}

/* Returns whether any has a skew. */
static bool fit_cpus(struct fitting *fitting)
{
	struct xt_skew_bounds *bounds = &fitting->bounds;
	bool has_skew = false;

	memset(fitting->cpus, 0, fitting->cpu_count * sizeof(*fitting->cpus));
	if (!bounds->count)
		return false;
	XT_SORT(bounds->list, bounds->count, compare_cpus);
	for (size_t i = bounds->count; i--;) {
		fitting->cpus[bounds->list[i].cpu].first = i;
		fitting->cpus[bounds->list[i].cpu].count++;
	}
	for (struct cpu *cpu; (cpu = choose_next(fitting));) {
		fit_cpu(fitting, cpu);
		has_skew |= cpu->skew != 0;
	}
	return has_skew;
}

/*
 * One contradiction proves skew where no record can be missing. Near the start or the end, where
 * some can, it takes several.
 */
static size_t weigh_contradictions(const struct xt_skew_samples *samples)
{
	size_t weight = 0;

	XT_EACH (each, samples->list, samples->count) {
		if (xt_skew_samples_contradict(samples, each))
			weight += each->is_within ? PROOF_WEIGHT : 1;
	}
	return weight;
}

static int compare_corrected(const void *first, const void *second)
{
	const struct xt_skew_sample *a = first;
	const struct xt_skew_sample *b = second;

	return XT_COMPARE(a->vcpu, b->vcpu) ?: XT_COMPARE(a->tsc, b->tsc) ?: XT_COMPARE(a->earlier, b->earlier);
}

/* The samples are of no other use afterwards. */
static size_t weigh_contradictions_left(struct fitting *fitting)
{
	struct xt_skew_samples *samples = &fitting->samples;

	for (size_t i = 0; i < samples->count; i++)
		samples->list[i].tsc -= fitting->cpus[samples->list[i].cpu].skew;
	XT_SORT(samples->list, samples->count, compare_corrected);
	for (size_t i = 0; i < samples->count; i++) {
		samples->list[i].follows_gap |=
			!i || samples->list[i - 1].vcpu != samples->list[i].vcpu;
		samples->list[i].earlier = i;
	}
	return weigh_contradictions(samples);
}

static size_t count_impossible(const struct xt_skew_bounds *bounds)
{
	size_t count = 0;

	for (size_t i = 0; i < bounds->count; i++)
		count += bounds->list[i].low < 0 && bounds->list[i].high > 0;
	return count / 2;
}

static int sample(struct fitting *fitting, struct xt_capture *capture, size_t max_count,
		  uint64_t max_bytes, struct xt_error *err)
{
	free(fitting->samples.list);
	fitting->bounds.count = 0;
	return xt_skew_samples_take(&fitting->samples, capture, max_count, max_bytes, err);
}

/* Returns the weight of the contradictions that the fit leaves; or SIZE_MAX if it finds no skew. */
static size_t try_fit(struct fitting *fitting, const struct xt_skew_sample *originals, bool guesses,
		      bool *is_proved)
{
	memcpy(fitting->samples.list, originals, fitting->samples.count * sizeof(*originals));
	fitting->bounds.count = 0;
	xt_skew_bounds_add_stated(&fitting->bounds, &fitting->samples, fitting->khz);
	xt_skew_bounds_add_forbidden(&fitting->bounds, &fitting->samples);
	*is_proved = count_impossible(&fitting->bounds) >= MIN_IMPOSSIBLE;
	if (guesses)
		xt_skew_bounds_add_guessed(&fitting->bounds, &fitting->samples, !fitting->wake_ns);
	return fit_cpus(fitting) ? weigh_contradictions_left(fitting) : SIZE_MAX;
}

static int fit_best(struct fitting *fitting, struct xt_scan *scan, struct xt_error *err)
{
	/* From a host that wakes its vCPUs promptly, to one of which nothing is assumed. */
	static const uint64_t wakes_ns[] = { 100 * 1000, XT_NS_PER_MS, 10 * XT_NS_PER_MS, 0 };
	struct xt_skew_sample *originals = calloc(fitting->samples.count + 1, sizeof(*originals));
	size_t before = weigh_contradictions(&fitting->samples);
	size_t least = SIZE_MAX;
	bool is_proved = false;
	bool mends_some = false;

	if (!originals)
		return XT_FAIL_MEMORY(err);
	memcpy(originals, fitting->samples.list, fitting->samples.count * sizeof(*originals));
	for (size_t i = 0; i < 2 * XT_COUNT(wakes_ns) && least > before / GOOD_FIT_DIVISOR; i++) {
		fitting->wake_ns = wakes_ns[i / 2];

		size_t left = try_fit(fitting, originals, i % 2, &is_proved);
		/* No shift of the counters would mend what missing records had caused. */
		mends_some |= left < before;
		/*
		 * With no wake-up time to go by, only the contradictions support a fit, so it must
		 * be a good one.
		 */
		if (!fitting->wake_ns && left > before / GOOD_FIT_DIVISOR)
			continue;
		for (size_t cpu = 0; left < least && cpu < fitting->cpu_count; cpu++)
			fitting->best_skews[cpu] = fitting->cpus[cpu].skew;
		least = xt_min(least, left);
	}
	free(originals);
	if (least > before / FAIR_FIT_DIVISOR) {
		scan->facts.has_unmeasured_skew = is_proved || mends_some;
		return 0;
	}

	struct xt_cpuset with_records = xt_scan_list_cpus(scan);
	int64_t lowest = fitting->best_skews[xt_cpuset_next(&with_records, 0)];
	for (size_t cpu = 0; cpu < scan->cpu_count; cpu++)
		scan->cpus[cpu].facts.skew_cycles = fitting->best_skews[cpu] - lowest;
	return 0;
}

static int measure(struct fitting *fitting, struct xt_capture *capture, struct xt_error *err)
{
	if (sample(fitting, capture, GLANCE_SAMPLES, GLANCE_BYTES, err))
		return -EIO;
	if (!fitting->samples.count)
		return 0;
	if (weigh_contradictions(&fitting->samples) < PROOF_WEIGHT) {
		xt_skew_bounds_add_stated(&fitting->bounds, &fitting->samples, fitting->khz);
		if (!fit_cpus(fitting))
			return 0;
	}
	if (!fitting->samples.are_all && sample(fitting, capture, MAX_SAMPLES, UINT64_MAX, err))
		return -EIO;
	return fit_best(fitting, &capture->scan, err);
}

int xt_skew_measure(struct xt_capture *capture, struct xt_error *err)
{
	const struct xt_scan *scan = &capture->scan;

	/* Under core scheduling, a run may begin in one CPU's records and end in another's. */
	if (!scan->facts.changes || scan->cpu_count < 2 || xt_capture_count_siblings(capture) > 1)
		return 0;

	struct fitting *fitting = calloc(1, sizeof(*fitting));
	if (!fitting)
		return XT_FAIL_MEMORY(err);
	fitting->khz = xt_capture_find_khz(capture) ?: DEFAULT_KHZ;
	fitting->cpu_count = scan->cpu_count;

	int result = measure(fitting, capture, err);
	if (result == 0 && fitting->bounds.oom)
		result = XT_FAIL_MEMORY(err);
	free(fitting->samples.list);
	free(fitting->bounds.list);
	free(fitting);
	return result;
}

void xt_skew_explain(const struct xt_traced_host *host, const struct xt_notes *notes)
{
	struct xt_cpuset skewed = { 0 };
	struct xt_buffer list = { 0 };

	XT_EACH_CPU (cpu, &host->cpus) {
		if (xt_traced_host_find_skew(host, cpu))
			xt_cpuset_add(&skewed, cpu);
	}
	xt_cpuset_format_list(&skewed, &list);
	if (list.len)
		xt_note(notes, "tsc-skew",
			"%s: the CPUs' counters have a skew of up to %s; the times of CPU %.200s are corrected for it",
			xt_traced_host_borrow_file(host),
			xt_format_cycles(host->skew_cycles, host->cpu_khz).text,
			xt_buffer_borrow_text(&list));
	xt_buffer_release(&list);
}
