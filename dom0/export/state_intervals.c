#include "dom0/export/state_intervals.h"

#include <stdlib.h>

struct xt_state_interval_host {
	/* By the tracker's index, each vCPU's latest interval, which may yet grow. */
	struct xt_state_interval *latest;
	size_t count;
};

const char *xt_state_interval_borrow_state(const struct xt_state_interval *interval)
{
	static const char *const names[XT_RUNSTATE_COUNT] = { "running", "runnable", "blocked",
							      "offline", "unknown" };

	return names[interval->state];
}

uint64_t xt_find_tsc_at(const struct xt_time_scale *clock, uint64_t time)
{
	uint64_t cycles = time - xt_min(time, clock->first_time);

	if (clock->host_khz != clock->timeline_khz)
		cycles = cycles / clock->timeline_khz * clock->host_khz +
			 cycles % clock->timeline_khz * clock->host_khz / clock->timeline_khz;
	return clock->first_tsc + cycles;
}

const struct xt_known_domain *xt_find_domain_at(const struct xt_traced_host *host, uint16_t id,
						uint64_t time)
{
	return xt_domains_find(&host->domains, id, xt_find_tsc_at(&host->clock, time));
}

bool xt_state_intervals_has_vcpu(struct xt_state_intervals *intervals, uint16_t host,
				 struct xt_vcpu_id who, uint64_t time)
{
	struct xt_cursor *cursor = intervals->cursor;

	return xt_cursor_has_vcpu(cursor, host, who,
				  xt_find_tsc_at(&cursor->trace->hosts[host].clock, time));
}

static void deliver_if_chosen(struct xt_state_intervals *intervals,
			      const struct xt_state_interval *interval)
{
	if (interval->to_time > interval->from_time &&
	    xt_state_intervals_has_vcpu(intervals, interval->host, interval->who,
					interval->from_time))
		intervals->deliver(intervals->context, interval);
}

static void take_interval(void *context, const struct xt_interval *interval)
{
	struct xt_state_intervals *intervals = context;
	struct xt_state_interval_host *host = &intervals->hosts[interval->host];

	if (interval->who.domain == XT_DOMAIN_IDLE || interval->from_time == interval->to_time)
		return;
	for (; host->count <= interval->index; host->count++) {
		if (!xt_array_grow(&host->latest, host->count, sizeof(*host->latest))) {
			intervals->oom = true;
			return;
		}
	}

	struct xt_state_interval *latest = &host->latest[interval->index];
	if (latest->to_time && latest->state == interval->state) {
		latest->to_time = interval->to_time;
		return;
	}
	deliver_if_chosen(intervals, latest);
	*latest = (struct xt_state_interval){ interval->host, interval->who, interval->state,
					      interval->from_time, interval->to_time };
}

int xt_state_intervals_prepare(struct xt_state_intervals *intervals, struct xt_error *err)
{
	struct xt_cursor *cursor = intervals->cursor;

	intervals->hosts = calloc(cursor->trace->host_count, sizeof(*intervals->hosts));
	if (!intervals->hosts)
		return XT_FAIL_MEMORY(err);
	return xt_cursor_track(cursor, false, take_interval, intervals, err)
		       ?: xt_cursor_choose_vcpus(cursor, err);
}

void xt_state_intervals_release(struct xt_state_intervals *intervals)
{
	for (size_t i = 0; intervals->hosts && i < intervals->cursor->trace->host_count; i++)
		free(intervals->hosts[i].latest);
	free(intervals->hosts);
	xt_cursor_stop_tracking(intervals->cursor);
}

static void follow(void *cursor, const struct xt_event *event)
{
	xt_cursor_follow(cursor, event);
}

int xt_state_intervals_finish(struct xt_state_intervals *intervals, struct xt_error *err)
{
	const struct xt_trace *trace = intervals->cursor->trace;

	for (size_t i = 0; i < trace->host_count; i++) {
		struct xt_state_interval_host *host = &intervals->hosts[i];

		if (xt_cursor_finish_host(intervals->cursor, i, !trace->hosts[i].node, err))
			return -ENOMEM;
		for (size_t vcpu = 0; vcpu < host->count; vcpu++)
			deliver_if_chosen(intervals, &host->latest[vcpu]);
	}
	return intervals->oom || intervals->cursor->oom ? XT_FAIL_MEMORY(err) : 0;
}

int xt_state_intervals_replay(struct xt_state_intervals *intervals, const bool *stop,
			      struct xt_error *err)
{
	const struct xt_interest only_states = { .takes_cpu_order = true };
	const struct xt_listener listener = { follow, intervals->cursor, stop, &only_states };

	int result = xt_state_intervals_prepare(intervals, err)
			     ?: xt_trace_replay(intervals->cursor->trace, intervals->cursor->range,
						&listener, err);
	if (result == 0 && !*stop)
		result = xt_state_intervals_finish(intervals, err);
	xt_state_intervals_release(intervals);
	return result;
}
