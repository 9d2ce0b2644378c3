#include "dom0/export/counters.h"

#include <errno.h>
#include <stdlib.h>

/* A value is written once time has moved on, so that an instant has only one. */
struct counter {
	enum xt_track_kind kind;
	uint64_t value;
	uint64_t since_time;
	uint64_t written_value;
	bool has_changed;
	bool is_written;
};

struct xt_counters {
	struct xt_tracks *tracks;
	uint16_t host;
	struct counter busy;
	struct counter runnable;
	uint32_t open_gaps;
	uint64_t era; /* counts gaps; a wait from before one is not known to go on */
	bool is_busy[XT_MAX_CPUS];
	struct xt_vcpu_table vcpu_table;
	uint64_t runnable_in_era[XT_VCPU_TABLE_MAX_VCPUS]; /* by the vCPU table's place, less 1; or
							      0 */
};

struct xt_counters *xt_counters_create(struct xt_tracks *tracks, uint16_t host)
{
	struct xt_counters *counters = calloc(1, sizeof(*counters));
	if (!counters)
		return NULL;

	counters->tracks = tracks;
	counters->host = host;
	counters->busy.kind = XT_TRACK_BUSY_CPUS;
	counters->runnable.kind = XT_TRACK_RUNNABLE_VCPUS;
	counters->open_gaps = tracks->trace->hosts[host].coverage.lacks_cpus;
	counters->era = 1;
	return counters;
}

void xt_counters_destroy(struct xt_counters *counters)
{
	if (counters)
		xt_vcpu_table_release(&counters->vcpu_table);
	free(counters);
}

static void write_value(const struct xt_counters *counters, struct counter *counter)
{
	struct xt_tracks *tracks = counters->tracks;

	if (!counter->has_changed || counter->since_time > tracks->range.to_time ||
	    (counter->is_written && counter->written_value == counter->value))
		return;

	uint32_t track =
		xt_tracks_find(tracks, (struct xt_track_key){ counter->kind, counters->host });
	xt_packets_count(tracks->packets, track, counter->since_time, counter->value);
	counter->written_value = counter->value;
	counter->is_written = true;
}

static void set_value(const struct xt_counters *counters, struct counter *counter, uint64_t time,
		      uint64_t value)
{
	if (value == counter->value)
		return;
	time = xt_max(time, counters->tracks->range.from_time);
	if (time > counter->since_time)
		write_value(counters, counter);
	counter->value = value;
	counter->since_time = time;
	counter->has_changed = true;
}

static void change_state(struct xt_counters *counters, uint64_t time,
			 const struct xt_transition *transition)
{
	bool oom = false;
	uint32_t place = xt_vcpu_table_enter(&counters->vcpu_table, transition->who, &oom);

	if (oom)
		xt_writer_fail(&counters->tracks->packets->writer, ENOMEM);
	if (!place || transition->who.domain == XT_DOMAIN_IDLE)
		return;

	bool was_runnable = counters->runnable_in_era[place - 1] == counters->era;
	bool is_runnable = transition->to == XT_RUNNABLE && !counters->open_gaps;
	counters->runnable_in_era[place - 1] = is_runnable ? counters->era : 0;
	set_value(counters, &counters->runnable, time,
		  counters->runnable.value + is_runnable - was_runnable);
}

void xt_counters_follow(struct xt_counters *counters, const struct xt_event *event, bool is_busy)
{
	struct xt_transition transition;

	set_value(counters, &counters->busy, event->time,
		  counters->busy.value + is_busy - counters->is_busy[event->cpu]);
	counters->is_busy[event->cpu] = is_busy;
	if (event->kind == XT_EVENT_BEGINS_GAP) {
		counters->open_gaps++;
		counters->era++;
		set_value(counters, &counters->runnable, event->time, 0);
	} else if (event->kind == XT_EVENT_ENDS_GAP) {
		counters->open_gaps--;
	} else if (event->record && xt_transition_decode(event->record, &transition)) {
		change_state(counters, event->time, &transition);
	}
}

void xt_counters_finish(struct xt_counters *counters)
{
	write_value(counters, &counters->busy);
	write_value(counters, &counters->runnable);
}
