#include "dom0/analysis/flows/path_context.h"

#include <stdlib.h>

void xt_sched_context_release(struct xt_sched_context *sched)
{
	for (size_t i = 0; i < sched->lane_count; i++)
		free(sched->lanes[i].intervals);
	free(sched->lanes);
	free(sched->marks);
	free(sched->turns);
}

const struct xt_lane *xt_sched_find_lane(const struct xt_sched_context *sched, struct xtp_who who)
{
	for (size_t i = 0; i < sched->lane_count; i++) {
		if (xtp_vcpu_key(sched->lanes[i].who) == xtp_vcpu_key(who))
			return &sched->lanes[i];
	}
	return NULL;
}

/* How many of @count entries begin before @time. Each has that time as its first member. */
static size_t count_earlier(const void *entries, size_t count, size_t size, uint64_t time)
{
	size_t low = 0;

	while (low < count) {
		size_t middle = low + (count - low) / 2;
		const uint64_t *from = (const void *)((const char *)entries + middle * size);

		if (*from < time)
			low = middle + 1;
		else
			count = middle;
	}
	return low;
}

struct xt_sched_interval xt_lane_look_back(const struct xt_lane *lane, uint64_t time)
{
	size_t count =
		lane ? count_earlier(lane->intervals, lane->count, sizeof(*lane->intervals), time)
		     : 0;
	uint64_t known_to = count ? lane->intervals[count - 1].to : 0;

	if (count && known_to >= time)
		return lane->intervals[count - 1];
	return (struct xt_sched_interval){ known_to, time, XTP_UNKNOWN, XTP_NOBODY };
}

struct xt_thread_turn xt_sched_look_back(const struct xt_sched_context *sched, uint64_t time)
{
	size_t count = count_earlier(sched->turns, sched->turn_count, sizeof(*sched->turns), time);
	uint64_t known_to = count ? sched->turns[count - 1].to : 0;

	if (count && known_to >= time)
		return sched->turns[count - 1];
	return (struct xt_thread_turn){ known_to, time };
}

const struct xt_lane *xt_sched_find_current(const struct xt_sched_context *sched,
					    struct xtp_who preferred, uint64_t time)
{
	const struct xt_lane *found = NULL;
	uint64_t latest = 0;

	XT_EACH (lane, sched->lanes, sched->lane_count) {
		struct xt_sched_interval interval = xt_lane_look_back(lane, time);

		/* One that begins or ends just then counts. */
		if (interval.state != XTP_RUNNING)
			interval = xt_lane_look_back(lane, time + 1);
		if (interval.state != XTP_RUNNING ||
		    xtp_domain_key(lane->who) != xtp_domain_key(preferred))
			continue;
		if (lane->who.vcpu == preferred.vcpu)
			return lane;
		if (interval.from >= latest) {
			found = lane;
			latest = interval.from;
		}
	}
	return found;
}

struct xt_range xt_sched_find_runs(const struct xt_sched_context *sched, struct xtp_who who,
				   uint64_t from, uint64_t to)
{
	uint64_t first = UINT64_MAX;
	uint64_t last = from;

	XT_EACH (lane, sched->lanes, sched->lane_count) {
		if (xtp_domain_key(lane->who) != xtp_domain_key(who))
			continue;
		for (size_t k = 0; k < lane->count && lane->intervals[k].from < to; k++) {
			const struct xt_sched_interval *interval = &lane->intervals[k];

			if (interval->state != XTP_RUNNING || interval->to <= from)
				continue;
			first = xt_min(first, xt_max(interval->from, from));
			last = xt_max(last, xt_min(interval->to, to));
		}
	}
	return (struct xt_range){ first == UINT64_MAX ? from : first, last };
}

const struct xt_mark *xt_sched_find_mark(const struct xt_sched_context *sched,
					 enum xt_mark_kind kind, uint64_t from, uint64_t to)
{
	const struct xt_mark *marks = sched->marks;

	for (size_t i = count_earlier(marks, sched->mark_count, sizeof(*marks), from);
	     i < sched->mark_count && marks[i].time <= to; i++) {
		if (marks[i].kind == kind)
			return &marks[i];
	}
	return NULL;
}
