#include "dom0/view/lanes.h"

#include <stdlib.h>

#include "dom0/trace/cursor.h"

struct listing {
	struct xt_view_lanes *lanes;
	struct xt_view_lane next; /* its host and its times */
	bool oom;
};

static uint64_t make_key(const struct xt_view_lane *lane)
{
	return (uint64_t)lane->host << 48 | (uint64_t)(lane->kind != XT_LANE_OF_CPU) << 40 |
	       (uint64_t)lane->domain << 24 | (uint64_t)lane->number << 8 | lane->kind;
}

uint16_t xt_view_lanes_find(const struct xt_view_lanes *lanes, enum xt_lane_kind kind,
			    uint16_t host, struct xt_vcpu_id who)
{
	const struct xt_view_lane wanted = { kind, host, who.domain, who.vcpu };

	return xt_intern_find(&lanes->places, NULL, make_key(&wanted)) - 1;
}

static void add(struct listing *listing, enum xt_lane_kind kind, struct xt_vcpu_id who)
{
	struct xt_view_lanes *lanes = listing->lanes;
	struct xt_view_lane lane = listing->next;
	uint16_t place = xt_view_lanes_find(lanes, kind, lane.host, who);

	/* All of a node's runs share one lane. */
	if (place != XT_NO_LANE) {
		lanes->list[place].from_time = xt_min(lanes->list[place].from_time, lane.from_time);
		lanes->list[place].to_time = xt_max(lanes->list[place].to_time, lane.to_time);
		return;
	}
	lanes->are_cut |= lanes->count == XT_MAX_LANES;
	if (lanes->are_cut)
		return;
	lane.kind = kind;
	lane.domain = who.domain;
	lane.number = who.vcpu;
	if (xt_array_grow(&lanes->list, lanes->count, sizeof(lane)) &&
	    xt_intern_add(&lanes->places, NULL, make_key(&lane)))
		lanes->list[lanes->count++] = lane;
	else
		listing->oom = true;
}

static void begin_host(struct listing *listing, const struct xt_trace *trace, uint16_t number)
{
	const struct xt_traced_host *host = &trace->hosts[number];

	listing->next = (struct xt_view_lane){
		.host = number,
		.from_time = xt_time_scale_apply(&host->clock, host->xen_first_tsc),
		.to_time = xt_time_scale_apply(&host->clock, host->xen_last_tsc),
	};
}

static void add_vcpu(void *listing, const struct xt_interval *interval)
{
	if (interval->who.domain < XT_DOMAIN_IDLE)
		add(listing, XT_LANE_OF_VCPU, interval->who);
}

/* A tracker that gets no event still gives an interval for each vCPU that it expects. */
static void add_vcpus(struct listing *listing, const struct xt_trace *trace)
{
	struct xt_cursor cursor = { trace, .range = xt_trace_range(trace) };
	struct xt_error err;

	listing->oom |= xt_cursor_track(&cursor, true, add_vcpu, listing, &err) != 0;
	for (size_t host = 0; !listing->oom && host < trace->host_count; host++) {
		begin_host(listing, trace, host);
		listing->oom |= xt_cursor_finish_host(&cursor, host, false, &err) != 0;
	}
	xt_cursor_release(&cursor);
}

uint64_t xt_view_run_end_time(const struct xt_trace *trace, const struct xt_run *run)
{
	return xt_time_scale_apply(&trace->hosts[run->host].clock,
				   xt_max(run->last_tsc, xt_run_is_cut(run) ? 0 : run->ended_tsc));
}

/* A run's files are called stream-VCPU. A run with none still needs a lane for its losses. */
static void add_run(struct listing *listing, const struct xt_trace *trace, const struct xt_run *run)
{
	const struct xt_time_scale *clock = &trace->hosts[run->host].clock;

	listing->next = (struct xt_view_lane){
		.host = run->host,
		.from_time = xt_time_scale_apply(
			clock, xt_max(run->source.started_tsc, run->whole_from_tsc)),
		.to_time = xt_view_run_end_time(trace, run),
	};
	add(listing, XT_LANE_OF_GUEST, (struct xt_vcpu_id){ run->source.domain, 0 });
	for (size_t i = 0; i < run->stream_count; i++) {
		uint64_t vcpu = strtoull((strrchr(run->streams[i].path, '-') ?: "-") + 1, NULL, 10);

		if (vcpu < XT_MAX_VCPUS)
			add(listing, XT_LANE_OF_GUEST,
			    (struct xt_vcpu_id){ run->source.domain, vcpu });
	}
}

static int compare_lanes(const void *first, const void *second)
{
	return (make_key(first) > make_key(second)) - (make_key(first) < make_key(second));
}

static bool sort_lanes(struct xt_view_lanes *lanes)
{
	XT_SORT(lanes->list, lanes->count, compare_lanes);
	xt_intern_release(&lanes->places);
	lanes->places = (struct xt_intern){ 0 };
	for (size_t i = 0, guests = 0; i < lanes->count; i++) {
		struct xt_view_lane *lane = &lanes->list[i];

		if (lane->domain &&
		    (!i || lane[-1].domain != lane->domain || lane[-1].host != lane->host))
			guests++;
		lane->colour = lane->domain ? 1 + (guests - 1) % XT_GUEST_COLOURS : 0;
		if (!xt_intern_add(&lanes->places, NULL, make_key(lane)))
			return false;
	}
	return true;
}

static const char *borrow_uuid(const struct xt_view_lane *lane, const struct xt_trace *trace)
{
	const struct xt_known_domain *domain =
		xt_domains_find(&trace->hosts[lane->host].domains, lane->domain, UINT64_MAX);

	return lane->domain && domain ? domain->uuid : NULL;
}

/* A guest keeps its colour when it migrates. */
static void follow_guests(struct xt_view_lanes *lanes, const struct xt_trace *trace)
{
	XT_EACH (lane, lanes->list, lanes->count) {
		const char *uuid = borrow_uuid(lane, trace);

		for (const struct xt_view_lane *earlier = lanes->list;
		     uuid && earlier->host < lane->host; earlier++) {
			if (!earlier->number &&
			    strcmp(borrow_uuid(earlier, trace) ?: "", uuid) == 0) {
				lane->colour = earlier->colour;
				break;
			}
		}
	}
}

int xt_view_lanes_list(struct xt_view_lanes *lanes, const struct xt_trace *trace)
{
	struct listing listing = { lanes };

	for (size_t host = 0; host < trace->host_count; host++) {
		const struct xt_cpuset *cpus = &trace->hosts[host].all_cpus;

		begin_host(&listing, trace, host);
		XT_EACH_CPU (cpu, cpus)
			add(&listing, XT_LANE_OF_CPU, (struct xt_vcpu_id){ 0, cpu });
	}
	for (size_t i = 0; i < trace->run_count; i++)
		add_run(&listing, trace, trace->runs[i]);
	add_vcpus(&listing, trace);
	if (listing.oom || !sort_lanes(lanes))
		return -ENOMEM;
	follow_guests(lanes, trace);
	return 0;
}

void xt_view_lanes_release(struct xt_view_lanes *lanes)
{
	free(lanes->list);
	xt_intern_release(&lanes->places);
}

const char *xt_view_lane_borrow_name(const struct xt_view_lane *lane, const struct xt_trace *trace)
{
	const struct xt_known_domain *domain =
		xt_domains_find(&trace->hosts[lane->host].domains, lane->domain, UINT64_MAX);
	const struct xt_run *run = xt_trace_find_run(trace, lane->host, lane->domain);

	return domain && domain->name ? domain->name : run ? run->name : NULL;
}
