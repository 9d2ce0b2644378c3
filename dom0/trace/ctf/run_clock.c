/* A run's clock from the TSC settings in its recording's capture, where they can be believed. */
#include <stdlib.h>

#include "dom0/trace/ctf/run.h"
#include "formats/base/hash.h"

static int compare_times(const void *first, const void *second)
{
	const struct xt_tsc_setting *a = first;
	const struct xt_tsc_setting *b = second;

	return XT_COMPARE(a->tsc, b->tsc) ?: a->who.vcpu - b->who.vcpu;
}

static int compare_vcpus(const void *first, const void *second)
{
	const struct xt_tsc_setting *a = first;
	const struct xt_tsc_setting *b = second;

	return a->who.vcpu - b->who.vcpu ?: compare_times(a, b);
}

/* A vCPU that has not been started has a setting that nothing reads. */
static uint64_t find_start_tsc(const struct xt_run *run, const struct xt_scan *xen,
			       struct xt_vcpu_id who)
{
	XT_EACH (vcpu, xen->vcpus, xen->vcpu_count) {
		if (xt_is_same_vcpu(vcpu->who, who) && vcpu->first_state == XT_OFFLINE)
			return xt_max(vcpu->first_change_tsc, run->source.started_tsc);
	}
	return run->source.started_tsc;
}

/* Keep those that were in force during the run, in the order in which they came to be. */
static size_t keep_relevant(const struct xt_run *run, const struct xt_scan *xen,
			    struct xt_tsc_setting *settings, size_t count)
{
	uint64_t end_tsc = run->ended_tsc ?: run->source.to_tsc;
	uint64_t start_tsc = 0;
	size_t kept = 0;
	int vcpu = -1;

	XT_SORT(settings, count, compare_vcpus);
	for (size_t i = 0; i < count; i++) {
		struct xt_tsc_setting setting = settings[i];
		bool is_first = setting.who.vcpu != vcpu;

		vcpu = setting.who.vcpu;
		if (is_first)
			start_tsc = find_start_tsc(run, xen, setting.who);
		if (start_tsc > end_tsc || (!is_first && setting.tsc > end_tsc))
			continue;
		kept -= !is_first && setting.tsc <= start_tsc;
		setting.tsc = xt_max(setting.tsc, start_tsc);
		settings[kept++] = setting;
	}
	XT_SORT(settings, kept, compare_times);
	return kept;
}

/* Returns a verdict, or -ENOMEM. */
static int build_map(const struct xt_run *run, const struct xt_scan *xen, struct xt_tsc_map *map)
{
	const size_t most = xt_min(xen->tsc_setting_count, XT_MAX_TSC_SETTINGS_OF_DOMAIN);
	struct xt_tsc_setting *settings = calloc(most, sizeof(*settings));
	size_t count = 0;

	if (!settings)
		return -ENOMEM;
	for (size_t i = 0; i < xen->tsc_setting_count && count < most; i++) {
		if (xen->tsc_settings[i].who.domain == run->source.domain)
			settings[count++] = xen->tsc_settings[i];
	}

	bool lacks_some = count == XT_MAX_TSC_SETTINGS_OF_DOMAIN ||
			  xen->tsc_setting_count >= XT_MAX_TSC_SETTINGS;
	enum xt_tsc_verdict verdict =
		lacks_some
			? XT_TSC_IS_RESTLESS
			: xt_tsc_map_build(map, settings, keep_relevant(run, xen, settings, count),
					   run->source.from_tsc, run->source.to_tsc);
	free(settings);
	return (int)verdict;
}

int xt_run_follow_xens_clock(struct xt_run *run, const struct xt_scan *xen,
			     const struct xt_notes *notes)
{
	struct xt_tsc_map map;

	if (!xen->tsc_setting_count || !run->clock.anchors)
		return 0;

	int verdict = build_map(run, xen, &map);
	if (verdict < 0 || verdict == XT_TSC_IS_NOT_STATED)
		return verdict < 0 ? verdict : 0;

	int result = verdict == XT_TSC_IS_MAPPED ? xt_clock_map_adopt(run->source.clock_map, &map)
						 : -EINVAL;
	if (result == 0)
		run->digest = xt_fnv1a(run->digest, map.pieces, map.count * sizeof(*map.pieces));
	run->clock = xt_clock_map_describe(run->source.clock_map);
	if (result != -EINVAL)
		return result;
	xt_note(notes, "inexact-clock", "%s: %s, so its clock is aligned by the anchors alone",
		run->dir,
		verdict == XT_TSC_DIFFERS ? "Xen gives the node's vCPUs different TSCs"
		: verdict == XT_TSC_IS_RESTLESS
			? "Xen logs more settings of TSCs than can be followed"
			: "what Xen logs of the node's TSC does not agree with its anchors");
	return 0;
}
