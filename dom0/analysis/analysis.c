#include <stdlib.h>

#include "dom0/analysis/analysis_run.h"
#include "formats/base/units.h"
#include "formats/xentrace/device.h"

/* With no known rate, a silence is measured as if the clock ran at this one. */
#define SILENCE_KHZ 3000000

/* GEN and SCHED: no other record is of any use to the tracker. */
#define TRACKED_CLASSES 0x30000

static struct xtp_stay make_stay(const struct xt_interval *interval)
{
	return (struct xtp_stay){
		.who = { interval->host, interval->who.domain, interval->who.vcpu },
		.cpu = interval->cpu,
		.state = (enum xtp_state)interval->state,
		.before = (enum xtp_state)interval->before,
		.after = (enum xtp_state)interval->after,
		.from = interval->from_time,
		.to = interval->to_time,
		.began = interval->began_time,
		.ended_by = { interval->host, interval->ended_by.domain, interval->ended_by.vcpu },
		.ending_cpu = interval->ending_cpu,
		.is_absent = interval->is_absent,
		.borders_absence = interval->borders_absence,
	};
}

/* A live trace has no record of domains' lives, and only says which are alive at present. */
static bool is_absent_live(const struct xt_trace *trace, const struct xt_interval *interval)
{
	if (interval->state <= XT_RUNNABLE || interval->who.domain >= XT_DOMAIN_IDLE)
		return false;

	const struct xt_known_domain *domain =
		xt_domains_find(&trace->hosts->domains, interval->who.domain, UINT64_MAX);
	return !domain || xt_kv_borrow_text(domain->item, "ended") ||
	       xt_kv_borrow_text(domain->item, "shutdown");
}

static void on_interval(void *context, const struct xt_interval *interval)
{
	struct xt_analysis_run *pass = context;
	const struct xt_trace *trace = pass->cursor->trace;
	struct xtp_stay stay = make_stay(interval);

	if (xt_trace_is_live(trace) && is_absent_live(trace, interval)) {
		stay.state = XTP_UNKNOWN;
		stay.is_absent = true;
	}
	XT_EACH (instance, pass->instances, pass->instance_count) {
		if (instance->plugin->stay && instance->has_begun)
			instance->plugin->stay(&instance->run, &stay);
	}
}

static void on_entry(void *context, const struct xt_interval *interval)
{
	struct xt_analysis_run *pass = context;
	const struct xtp_stay stay = make_stay(interval);

	XT_EACH (instance, pass->instances, pass->instance_count) {
		if (instance->plugin->enter && instance->has_begun)
			instance->plugin->enter(&instance->run, &stay);
	}
}

static void notify_gap(struct xt_host_state *state, uint16_t cpu, uint64_t time, bool begins)
{
	XT_EACH (instance, state->pass->instances, state->pass->instance_count) {
		if (instance->plugin->gap)
			instance->plugin->gap(&instance->run, state->host, cpu,
					      xt_max(time, state->pass->trace.from), begins);
	}
}

static void notify_silence(struct xt_host_state *state, uint64_t time)
{
	const struct xtp_trace *trace = &state->pass->trace;

	XT_EACH (instance, state->pass->instances, state->pass->instance_count) {
		if (instance->plugin->silence && state->silence_end > xt_max(time, trace->from))
			instance->plugin->silence(&instance->run, state->host,
						  xt_max(time, trace->from),
						  xt_min(state->silence_end, trace->to));
	}
}

static void on_silence(struct xt_host_state *state, const struct xt_event *event)
{
	const struct xt_analysis_run *pass = state->pass;
	const struct xtp_host *host = &state->told;
	uint64_t least = event->time + (pass->trace.khz ?: SILENCE_KHZ);
	const struct xt_traced_host *traced = &pass->cursor->trace->hosts[state->host];
	const struct xt_time_scale clock =
		xt_time_scale_shift(&traced->clock, xt_traced_host_find_skew(traced, event->cpu));
	uint64_t until = xt_time_scale_apply(&clock, xt_record_tsc(event->record));

	state->silent_until[event->cpu] = until;
	for (size_t i = 0; until >= least && i < host->cpu_count; i++)
		until = xt_min(until, state->silent_until[host->cpus[i]]);
	if (until < least)
		return;
	state->silence_end = until;
	notify_silence(state, event->time);
}

/* A new interval's plugins must know of the gaps and the silence that go on into it. */
static void notify_what_goes_on(struct xt_host_state *state)
{
	const struct xtp_trace *trace = &state->pass->trace;
	const struct xtp_host *host = &state->told;

	for (size_t i = 0; i < host->cpu_count; i++) {
		for (uint32_t open = state->open_gaps[host->cpus[i]]; open; open--)
			notify_gap(state, host->cpus[i], trace->from, true);
	}
	notify_silence(state, trace->from);
	xt_tracker_repeat_entries(state->pass->cursor->hosts[state->host].tracker);
}

static void measure_span(struct xt_host_state *state)
{
	const struct xtp_trace *range = &state->pass->trace;
	const struct xt_traced_host *host = &state->pass->cursor->trace->hosts[state->host];
	struct xtp_host *told = &state->told;

	told->from = range->from;
	told->to = range->to;
	if (range->host_count == 1)
		return;
	told->from = xt_min(xt_max(xt_time_scale_apply(&host->clock, host->first_tsc), range->from),
			    range->to);
	told->to = xt_max(xt_min(xt_time_scale_apply(&host->clock, host->last_tsc), range->to),
			  told->from);
}

static void begin_range(struct xt_analysis_run *pass, uint64_t from)
{
	const struct xt_trace *trace = pass->cursor->trace;
	uint64_t length = pass->request->interval_cycles ?: UINT64_MAX;

	pass->trace.from = from;
	pass->trace.to = from + xt_min(length, pass->cursor->range.to_time - from);
	pass->plain_cycles = pass->cursor->filter_count ? 0 : pass->trace.to - from;
	for (size_t i = 0; i < trace->host_count; i++)
		measure_span(&pass->host_states[i]);
	pass->results = (struct xt_results){ trace, from, pass->trace.to, trace->host_count > 1 };
	for (size_t i = 0; i < pass->instance_count; i++) {
		const struct xt_plugin *plugin = &pass->request->plugins->plugins[i];
		struct xt_plugin_instance *instance = &pass->instances[i];

		instance->run =
			(struct xtp_run){ &xt_plugin_api, &pass->trace,
					  xt_results_allocate(&pass->results, 1,
							      plugin->definition.state_bytes) };
		instance->section = xt_results_add_section(&pass->results, plugin->definition.name,
							   plugin->is_asked);
		instance->run.is_shown = instance->section && instance->section->is_shown;
		if (pass->results.oom)
			xt_plugin_api.fail(&instance->run, "no-memory", "out of memory");
		instance->has_begun = !pass->has_failed;
		if (instance->has_begun && instance->plugin->begin)
			instance->plugin->begin(&instance->run);
	}
	for (size_t i = 0; !pass->has_failed && i < trace->host_count; i++)
		notify_what_goes_on(&pass->host_states[i]);
	if (!pass->has_failed)
		xt_analysis_run_notify_node_gaps(pass);
}

static void make_report(struct xt_plugin_instance *instance)
{
	uint64_t refusals = 0;

	if (instance->plugin->report)
		instance->plugin->report(&instance->run);
	xt_section_rank(instance->section);
	for (const struct xtp_map *map = instance->maps; map; map = map->next)
		refusals += map->refusals;
	if (refusals)
		xt_plugin_api.note(
			&instance->run, "limit",
			"a table of the report \"%s\" is full, so %s things that it met later are left out of it; narrow the report with --filter, --from or --to",
			instance->plugin->name, xt_format_count(refusals).text);
}

static void end_range(struct xt_analysis_run *pass)
{
	const struct xt_analysis_request *request = pass->request;

	XT_EACH (instance, pass->instances, pass->instance_count) {
		if (!pass->has_failed)
			make_report(instance);
	}
	XT_EACH (instance, pass->instances, pass->instance_count) {
		if (instance->has_begun && instance->plugin->end)
			instance->plugin->end(&instance->run);
		for (struct xtp_map *map = instance->maps; map; map = map->next)
			xt_map_release(map);
		instance->maps = NULL;
		instance->has_begun = false;
	}
	if (!pass->has_failed && (pass->results.oom || pass->cursor->oom))
		pass->has_failed = XT_FAIL_MEMORY(pass->err);
	if (!pass->has_failed)
		pass->has_failed = request->deliver(request->context, &pass->results, pass->err);
	xt_results_release(&pass->results);
}

/* End every interval that is over by @time. The last one includes its end. */
static void reach(struct xt_analysis_run *pass, uint64_t time)
{
	while (!pass->has_failed && time >= pass->trace.to &&
	       pass->trace.to < pass->cursor->range.to_time) {
		xt_cursor_advance(pass->cursor, pass->trace.to);
		end_range(pass);
		begin_range(pass, pass->trace.to);
	}
}

static __attribute__((noinline)) void on_any(struct xt_analysis_run *pass,
					     const struct xt_event *event)
{
	struct xt_host_state *state = &pass->host_states[event->host];
	struct xt_cursor *cursor = pass->cursor;

	if (event->time >= pass->trace.to)
		reach(pass, event->time);
	if (pass->has_failed)
		return;
	if (event->kind == XT_EVENT_BEGINS_SILENCE) {
		on_silence(state, event);
		return;
	}
	if (event->record && event->record[0] & TRACKED_CLASSES)
		xt_cursor_follow(cursor, event);
	if (event->kind != XT_EVENT_IS_RECORD && event->node) {
		xt_analysis_run_on_node_gap(pass, event);
	} else if (event->kind != XT_EVENT_IS_RECORD) {
		state->open_gaps[event->cpu] += event->kind == XT_EVENT_BEGINS_GAP ? 1 : -1;
		notify_gap(state, event->cpu, event->time, event->kind == XT_EVENT_BEGINS_GAP);
	}
	if (!xt_event_is_recorded(event) || event->time < cursor->range.from_time)
		return;

	bool is_chosen = !cursor->filter_count || xt_cursor_has_event(cursor, event);
	if (event->ctf)
		xt_router_deliver_ctf(pass->router, event, is_chosen);
	else
		xt_router_deliver(pass->router, event, is_chosen);
}

/* Most events concern nobody but the router, and are spared the cost of a larger function. */
static void callback(void *context, const struct xt_event *event)
{
	struct xt_analysis_run *pass = context;

	if (event->kind == XT_EVENT_IS_RECORD && event->record &&
	    !(event->record[0] & TRACKED_CLASSES) &&
	    event->time - pass->trace.from < pass->plain_cycles && !pass->has_failed)
		xt_router_deliver(pass->router, event, true);
	else
		on_any(pass, event);
}

static void warn_of_reused_ids(const struct xt_trace *trace, const struct xt_traced_host *host)
{
	for (size_t i = 0; i < host->domains.count; i++) {
		if (!host->domains.list[i].earlier)
			continue;
		xt_note(&trace->options.capture.notes, "reused-id",
			"%s: several domains had the id %u, and a report counts them all under the last one's name; `xentrail dump` tells them apart",
			xt_traced_host_borrow_file(host), host->domains.list[i].id);
		return;
	}
}

/* A CPU that logged nothing has no record to end a silence. */
static void mark_silent_cpus(struct xt_host_state *state, const struct xt_traced_host *host)
{
	struct xt_cpuset heard = { 0 };

	for (size_t i = 0; i < host->segment_count; i++) {
		struct xt_cpuset cpus = xt_scan_list_cpus(&host->segments[i].capture->scan);

		xt_cpuset_join(&heard, &cpus);
	}
	for (size_t i = 0; i < state->told.cpu_count; i++) {
		if (!xt_cpuset_has(&heard, state->told.cpus[i]))
			state->silent_until[state->told.cpus[i]] = UINT64_MAX;
	}
}

static struct xtp_host describe_host(const struct xt_trace *trace,
				     const struct xt_traced_host *host)
{
	struct xtp_host told = {
		.name = host->name,
		.lacks_cpus = host->coverage.lacks_cpus,
		.whole_from = host->coverage.whole_from_time,
		.whole_to = host->last_segment
				    ? xt_time_scale_apply(&host->clock,
							  host->last_segment->whole_to_tsc)
				    : trace->end_time,
		.lists_cpus = xt_description_borrow_text(&host->description, "host", "cpu_mask"),
		.siblings = host->siblings,
		.skew = host->skew_cycles,
		.is_still_skewed = xt_traced_host_has_unmeasured_skew(host),
	};
	long double wall_ns = 0;

	if (host->first_segment)
		told.keep_ns =
			xt_capture_find_shortfall(host->first_segment->capture, &told.held_ns);
	if (host->cpu_khz && xt_traced_host_find_wall_time(host, &wall_ns))
		wall_ns -= (long double)xt_cycles_to_ns(
			xt_time_scale_apply(&host->clock, host->first_tsc), trace->cpu_khz);
	told.epoch_ns = wall_ns > 0 && wall_ns < (long double)INT64_MAX ? (uint64_t)wall_ns : 0;
	return told;
}

static bool begin_host(struct xt_analysis_run *pass, uint16_t number)
{
	const struct xt_trace *trace = pass->cursor->trace;
	const struct xt_traced_host *host = &trace->hosts[number];
	struct xt_host_state *state = &pass->host_states[number];
	uint16_t *cpus =
		xt_arena_allocate(&pass->arena, xt_cpuset_count(&host->all_cpus), sizeof(*cpus));

	*state = (struct xt_host_state){
		.pass = pass,
		.host = number,
		.silent_until =
			xt_arena_allocate(&pass->arena, XT_MAX_CPUS, sizeof(*state->silent_until)),
		.open_gaps =
			xt_arena_allocate(&pass->arena, XT_MAX_CPUS, sizeof(*state->open_gaps)),
	};
	if (!cpus || !state->silent_until || !state->open_gaps)
		return false;

	struct xtp_host *told = &state->told;
	*told = describe_host(trace, host);
	told->cpus = cpus;
	XT_EACH_CPU (cpu, &host->all_cpus)
		cpus[told->cpu_count++] = cpu;
	XT_EACH (instance, pass->instances, pass->instance_count) {
		if (instance->plugin->enter)
			xt_tracker_notify_entries(pass->cursor->hosts[number].tracker, on_entry);
	}
	mark_silent_cpus(state, host);
	if (!pass->request->is_quiet)
		warn_of_reused_ids(trace, host);
	return true;
}

static bool prepare(struct xt_analysis_run *pass)
{
	const struct xt_trace *trace = pass->cursor->trace;
	const struct xt_plugin_set *plugins = pass->request->plugins;
	const struct xtp_host **hosts =
		xt_arena_allocate(&pass->arena, trace->host_count, sizeof(const struct xtp_host *));

	pass->trace = (struct xtp_trace){
		.khz = trace->cpu_khz,
		.is_rate_estimated = trace->rate_source == XT_FROM_RECORDS,
		.host_count = trace->host_count,
		.hosts = hosts,
		.records = trace->tally.records,
		.lost_records = trace->tally.lost,
		.uncounted_gaps = trace->tally.gaps + trace->breaks,
		.incomplete_captures = trace->incomplete_count,
		.has_filter = pass->cursor->filter_count,
		.is_interval = pass->request->interval_cycles,
		.subject = pass->request->subject,
	};
	for (; pass->instance_count < plugins->count; pass->instance_count++)
		pass->instances[pass->instance_count] = (struct xt_plugin_instance){
			.pass = pass, .plugin = &plugins->plugins[pass->instance_count].definition
		};
	pass->host_states =
		xt_arena_allocate(&pass->arena, trace->host_count, sizeof(*pass->host_states));
	pass->router = xt_router_create(pass);
	if (!hosts || !pass->host_states || !pass->router ||
	    !xt_analysis_run_describe_nodes(pass) ||
	    xt_cursor_track(pass->cursor, pass->request->interval_cycles, on_interval, pass,
			    pass->err))
		return false;
	for (size_t i = 0; i < trace->host_count; i++) {
		hosts[i] = &pass->host_states[i].told;
		if (!begin_host(pass, i))
			return false;
	}
	return true;
}

static void finish(struct xt_analysis_run *pass)
{
	const struct xt_trace *trace = pass->cursor->trace;
	struct xt_decode_stats decode_stats = { 0 };
	bool follows_states = false;

	XT_EACH (instance, pass->instances, pass->instance_count)
		follows_states |= instance->plugin->stay != NULL && !instance->plugin->wants;
	reach(pass, pass->cursor->range.to_time);
	for (size_t i = 0; !pass->has_failed && i < trace->host_count; i++)
		pass->has_failed |=
			xt_cursor_finish_host(pass->cursor, i,
					      follows_states && !pass->request->is_quiet,
					      pass->err) != 0;
	if (pass->has_failed || pass->request->is_quiet)
		return;
	xt_trace_explain_losses(trace, follows_states
					       ? "the time that this hides is counted as unknown"
					       : "they are in no count");
	xt_router_add_decode_stats(pass->router, &decode_stats);
	xt_cursor_explain(pass->cursor, &decode_stats);
}

/* A filter on events chooses vCPUs by them, whichever the plugins want. */
static bool wants_of_node(void *context, XT_UNUSED const struct xt_run *run, uint32_t id)
{
	const struct xt_analysis_run *pass = context;

	return pass->cursor->notes_matches || xt_router_wants_of_node(pass->router, id);
}

static void run(struct xt_analysis_run *pass)
{
	const struct xt_trace *trace = pass->cursor->trace;
	struct xt_interest interest = { .wants_all = xt_cursor_needs_events(pass->cursor),
					.takes_cpu_order = !pass->request->interval_cycles &&
							   !xt_cursor_needs_events(pass->cursor) };
	bool follows_states = false;

	xt_router_mark_interest(pass->router, &interest);
	XT_EACH (instance, pass->instances, pass->instance_count) {
		follows_states |= instance->plugin->stay != NULL;
		interest.takes_cpu_order &=
			!instance->plugin->event || instance->plugin->takes_cpu_order;
		if (instance->plugin->silence)
			interest.silence_cycles = trace->cpu_khz ?: SILENCE_KHZ;
	}
	pass->has_failed = follows_states && xt_cursor_choose_vcpus(pass->cursor, pass->err);
	begin_range(pass, xt_range_start(pass->cursor->range));
	if (!pass->has_failed &&
	    xt_trace_replay(trace, pass->cursor->range,
			    &(struct xt_listener){ callback, pass, &pass->has_failed, &interest,
						   wants_of_node },
			    pass->err))
		pass->has_failed = true;
	finish(pass);
	end_range(pass);
}

static void release(struct xt_analysis_run *pass)
{
	xt_cursor_stop_tracking(pass->cursor);
	xt_router_destroy(pass->router);
	free(pass->node_gaps);
	xt_buffer_release(&pass->notes_given);
	xt_arena_release(&pass->arena);
}

int xt_analyse(struct xt_cursor *cursor, const struct xt_analysis_request *request,
	       struct xt_error *err)
{
	struct xt_analysis_run pass = { .cursor = cursor, .request = request, .err = err };

	if (prepare(&pass))
		run(&pass);
	else
		pass.has_failed = XT_FAIL_MEMORY(err);
	release(&pass);
	return pass.has_failed ? -EIO : 0;
}

struct xt_analysis_run *xt_live_analysis_open(struct xt_cursor *cursor,
					      const struct xt_analysis_request *request,
					      struct xt_error *err)
{
	struct xt_analysis_run *pass = calloc(1, sizeof(*pass));

	if (pass) {
		pass->cursor = cursor;
		pass->request = request;
		pass->err = err;
		if (prepare(pass))
			return pass;
	}
	xt_live_analysis_close(pass);
	(void)XT_FAIL_MEMORY(err);
	return NULL;
}

void xt_live_analysis_close(struct xt_analysis_run *pass)
{
	if (!pass)
		return;
	/* The period that is under way is given up, and reports nothing. */
	pass->has_failed = true;
	end_range(pass);
	release(pass);
	free(pass);
}

void xt_live_analysis_begin_period(struct xt_analysis_run *pass, uint64_t time)
{
	begin_range(pass, time);
}

void xt_live_analysis_follow(struct xt_analysis_run *pass, const struct xt_event *event)
{
	struct xt_event on_time = *event;

	/* A sample has the time of Xen's latest record, which may be of the last period. */
	if (event->kind == XT_EVENT_IS_RECORD && xt_event_is_sample(xt_event_id(event)))
		on_time.time = xt_max(event->time, pass->trace.from);
	callback(pass, &on_time);
}

int xt_live_analysis_end_period(struct xt_analysis_run *pass, uint64_t time)
{
	pass->results.to_time = pass->trace.to = time;
	measure_span(pass->host_states);
	xt_cursor_advance(pass->cursor, time);
	end_range(pass);
	return pass->has_failed ? -EIO : 0;
}
