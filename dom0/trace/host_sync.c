/* Laying several hosts on one timeline. */
#include <stdlib.h>

#include "dom0/trace/opening.h"
#include "dom0/trace/pool.h"
#include "formats/base/units.h"

struct place {
	struct xt_pool_position position;
	bool has_time;
};

static int find_place(struct xt_trace *trace, struct place *places, size_t number,
		      struct xt_error *err)
{
	struct xt_traced_host *host = &trace->hosts[number];
	struct xt_pool_position *position = &places[number].position;
	const struct xt_traced_host *last = &trace->hosts[trace->host_count - 1];
	bool is_one_file =
		last->before_restart && last->segments[0].capture->number == trace->host_count;

	/* The boots of one file are laid end to end, which needs no rate. */
	if ((!host->cpu_khz || !trace->cpu_khz) && is_one_file) {
		host->clock.host_khz = host->clock.timeline_khz;
		host->name = host->name ?: xt_traced_host_borrow_file(host);
		return 0;
	}
	if (!host->cpu_khz)
		return XT_FAIL(
			err, EINVAL, "no-clock",
			"%s cannot be merged with another host's captures without its clock rate; give --cpu-hz",
			xt_traced_host_borrow_file(host));
	host->name = host->name ?: xt_traced_host_borrow_file(host);
	if (!xt_pool_find_position(host, &trace->options.capture.notes, position) ||
	    !position->is_measured) {
		trace->options.lacks_input |= position->is_foreign;
		places[number].has_time = xt_traced_host_find_wall_time(host, &position->wall_ns);
		return 0;
	}

	size_t first = 0;
	while (!places[first].position.is_measured ||
	       strcmp(places[first].position.pool, position->pool) != 0)
		first++;
	places[number].has_time = true;
	host->clock.host_khz = position->khz;
	host->pool = first + 1;
	host->pool_bound_ns = position->bound_ns;
	return 0;
}

/* Hosts that were never given a name all have the same. */
static int rename_namesakes(struct xt_trace *trace, const struct place *places,
			    struct xt_error *err)
{
	for (size_t i = 0; i < trace->host_count; i++) {
		struct xt_traced_host *host = &trace->hosts[i];
		bool has_namesake = false;

		for (size_t k = 0; *places[i].position.name && k < trace->host_count; k++)
			has_namesake |=
				strcmp(trace->hosts[k].name, host->name) == 0 &&
				strcmp(places[k].position.name, places[i].position.name) != 0;
		if (has_namesake && !(host->alias = strdup(places[i].position.name)))
			return XT_FAIL_MEMORY(err);
	}
	for (size_t i = 0; i < trace->host_count; i++)
		trace->hosts[i].name = trace->hosts[i].alias ?: trace->hosts[i].name;
	return 0;
}

/* By how many ns any two hosts may be out of line; UINT64_MAX unless all were measured together. */
static uint64_t find_host_bound(const struct xt_trace *trace)
{
	uint64_t widest_ns = 0;
	uint64_t next_ns = 0;

	XT_EACH (host, trace->hosts, trace->host_count) {
		if (!host->pool || host->pool != trace->hosts->pool)
			return UINT64_MAX;
		next_ns = xt_max(next_ns, xt_min(widest_ns, host->pool_bound_ns));
		widest_ns = xt_max(widest_ns, host->pool_bound_ns);
	}
	return widest_ns + next_ns;
}

static void explain(const struct xt_trace *trace, const struct place *places)
{
	const struct xt_notes *notes = &trace->options.capture.notes;
	uint64_t bound_ns = find_host_bound(trace);
	size_t timed = 0;

	for (size_t i = 0; i < trace->host_count; i++) {
		timed += places[i].has_time;
		if (!places[i].has_time && !trace->hosts[i].before_restart &&
		    !trace->hosts[i].segments[0].capture->scan.facts.counter_restarts)
			xt_note(notes, "unrelated-clock",
				"%s does not say when it was recorded, and is laid beside the others from their start",
				xt_traced_host_borrow_file(&trace->hosts[i]));
	}
	if (bound_ns != UINT64_MAX)
		xt_note(notes, "host-clocks", "the %zu hosts' clocks are aligned to within %s",
			trace->host_count, xt_format_duration(bound_ns).text);
	else if (timed > 1)
		xt_note(notes, "wall-clocks",
			"the captures are from %zu hosts or boots, whose events are ordered only as well as their wall clocks agree",
			timed);
}

static void lay_out(struct xt_trace *trace, const struct place *places)
{
	bool has_origin = false;

	for (size_t i = 0; i < trace->host_count; i++) {
		if (places[i].has_time &&
		    (!has_origin || places[i].position.wall_ns < trace->origin_ns))
			trace->origin_ns = places[i].position.wall_ns;
		has_origin |= places[i].has_time;
	}
	for (size_t i = 0; i < trace->host_count; i++) {
		long double ns =
			places[i].has_time ? places[i].position.wall_ns - trace->origin_ns : 0;
		long double cycles = ns * trace->cpu_khz / XT_NS_PER_MS;
		const struct xt_traced_host *before = trace->hosts[i].before_restart;

		if (before)
			cycles = (long double)xt_time_scale_apply(&before->clock, before->last_tsc);
		trace->hosts[i].clock.first_time =
			cycles < (long double)INT64_MAX ? (uint64_t)(cycles + 0.5L) : INT64_MAX;
	}
}

int xt_trace_place_hosts(struct xt_trace *trace, struct xt_error *err)
{
	struct place *places = calloc(trace->host_count, sizeof(*places));
	int result = places ? 0 : XT_FAIL_MEMORY(err);

	for (size_t i = 0; result == 0 && i < trace->host_count; i++)
		result = find_place(trace, places, i, err);
	result = result ?: rename_namesakes(trace, places, err);
	if (result == 0) {
		lay_out(trace, places);
		explain(trace, places);
	}
	free(places);
	return result;
}
