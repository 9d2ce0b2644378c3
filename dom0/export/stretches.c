#include "dom0/export/stretches.h"

#include <stdlib.h>

#include "dom0/store/foresight.h"

struct xt_stretch_host {
	struct xt_stretches *all;
	uint16_t number;
	struct xt_tracker *tracker;
	/* By the tracker's index, each vCPU's latest stretch, which may yet grow. */
	struct xt_stretch *latest;
	size_t count;
};

const char *xt_stretch_borrow_state(const struct xt_stretch *stretch)
{
	static const char *const names[XT_RUNSTATE_COUNT] = { "running", "runnable", "blocked",
							      "offline", "unknown" };

	return names[stretch->state];
}

uint64_t xt_find_tsc_at(const struct xt_clock_map *clock, uint64_t time)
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

static uint64_t make_key(uint16_t host, struct xt_vcpu_id who)
{
	return (uint64_t)host << 32 | (uint64_t)who.domain << 16 | who.vcpu;
}

bool xt_stretches_has_vcpu(struct xt_stretches *stretches, uint16_t host, struct xt_vcpu_id who,
			   uint64_t time)
{
	struct xt_sieve *sieve = stretches->sieve;

	if (!sieve->filter_count)
		return true;
	if (xt_sieve_needs_events(sieve))
		return xt_numbering_find(&stretches->matched, NULL, make_key(host, who));
	return xt_sieve_has_vcpu(sieve, host, who,
				 xt_find_tsc_at(&sieve->trace->hosts[host].clock, time));
}

static void deliver_if_chosen(struct xt_stretches *stretches, const struct xt_stretch *stretch)
{
	if (stretch->to_time > stretch->from_time &&
	    xt_stretches_has_vcpu(stretches, stretch->host, stretch->who, stretch->from_time))
		stretches->deliver(stretches->context, stretch);
}

static void take_interval(void *context, const struct xt_interval *interval)
{
	struct xt_stretch_host *host = context;

	if (interval->who.domain == XT_DOMAIN_IDLE || interval->from_time == interval->to_time)
		return;
	for (; host->count <= interval->index; host->count++) {
		if (!xt_array_grow(&host->latest, host->count, sizeof(*host->latest))) {
			host->all->lacked_memory = true;
			return;
		}
	}

	struct xt_stretch *latest = &host->latest[interval->index];
	if (latest->to_time && latest->state == interval->state) {
		latest->to_time = interval->to_time;
		return;
	}
	deliver_if_chosen(host->all, latest);
	*latest = (struct xt_stretch){ host->number, interval->who, interval->state,
				       interval->from_time, interval->to_time };
}

static void note_match(void *context, const struct xt_event *event)
{
	struct xt_stretches *stretches = context;
	uint64_t key = make_key(event->host, event->running);

	if (!xt_numbering_find(&stretches->matched, NULL, key))
		stretches->lacked_memory |= !xt_numbering_add(&stretches->matched, NULL, key);
}

int xt_stretches_prepare(struct xt_stretches *stretches, struct xt_error *err)
{
	const struct xt_trace *trace = stretches->sieve->trace;

	stretches->hosts = calloc(trace->host_count, sizeof(*stretches->hosts));
	if (!stretches->hosts)
		return XT_FAIL_MEMORY(err);
	for (size_t i = 0; i < trace->host_count; i++) {
		struct xt_stretch_host *host = &stretches->hosts[i];

		host->all = stretches;
		host->number = i;
		host->tracker = xt_tracker_create(&trace->hosts[i].coverage, take_interval, host);
		if (!host->tracker)
			return XT_FAIL_MEMORY(err);
		xt_foresee(&trace->hosts[i], trace->to_time < trace->end_time, host->tracker);
	}
	if (!xt_sieve_needs_events(stretches->sieve))
		return 0;
	return xt_sieve_replay(stretches->sieve,
			       &(struct xt_listener){ .hear = note_match, .context = stretches },
			       err);
}

void xt_stretches_release(struct xt_stretches *stretches)
{
	for (size_t i = 0; stretches->hosts && i < stretches->sieve->trace->host_count; i++) {
		xt_tracker_destroy(stretches->hosts[i].tracker);
		free(stretches->hosts[i].latest);
	}
	free(stretches->hosts);
	xt_numbering_release(&stretches->matched);
}

void xt_stretches_follow(void *context, const struct xt_event *event)
{
	const struct xt_stretches *stretches = context;

	xt_tracker_follow(stretches->hosts[event->host].tracker, event);
}

int xt_stretches_finish(struct xt_stretches *stretches, struct xt_error *err)
{
	const struct xt_trace *trace = stretches->sieve->trace;

	for (size_t i = 0; i < trace->host_count; i++) {
		struct xt_stretch_host *host = &stretches->hosts[i];
		struct xt_doubts doubts;

		if (xt_tracker_finish(host->tracker, &doubts))
			return XT_FAIL_MEMORY(err);
		for (size_t vcpu = 0; vcpu < host->count; vcpu++)
			deliver_if_chosen(stretches, &host->latest[vcpu]);
		if (!trace->hosts[i].node)
			xt_doubts_explain(trace, &trace->hosts[i], &doubts);
	}
	return stretches->lacked_memory || stretches->sieve->lacked_memory ? XT_FAIL_MEMORY(err)
									   : 0;
}

int xt_stretches_replay(struct xt_stretches *stretches, const bool *has_had_enough,
			struct xt_error *err)
{
	const struct xt_interest only_states = { .takes_cpu_order = true };
	const struct xt_listener listener = { xt_stretches_follow, stretches, has_had_enough,
					      &only_states };

	int result = xt_stretches_prepare(stretches, err)
			     ?: xt_trace_replay(stretches->sieve->trace, &listener, err);
	if (result == 0 && !*has_had_enough)
		result = xt_stretches_finish(stretches, err);
	xt_stretches_release(stretches);
	return result;
}
