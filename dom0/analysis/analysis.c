#include <stdlib.h>

#include "dom0/analysis/pass.h"
#include "dom0/store/foresight.h"
#include "formats/base/units.h"

/* With no known rate, a silence is measured as if the clock ran at this one. */
#define SILENCE_KHZ 3000000

/* GEN and SCHED: no other record is of any use to the tracker. */
#define TRACKED_CLASSES 0x30000

#define EACH_WORKER(worker, pass)                           \
	for (struct xt_worker * (worker) = (pass)->workers; \
	     (worker) < (pass)->workers + (pass)->worker_count; (worker)++)

static uint64_t find_least_silence(uint32_t khz)
{
	return khz ?: SILENCE_KHZ;
}

static struct xtp_stay make_stay(const struct xt_watch *watch, const struct xt_interval *interval)
{
	return (struct xtp_stay){
		.who = { watch->host, interval->who.domain, interval->who.vcpu },
		.cpu = interval->cpu,
		.state = (enum xtp_state)interval->state,
		.before = (enum xtp_state)interval->before,
		.after = (enum xtp_state)interval->after,
		.from = interval->from_time,
		.to = interval->to_time,
		.began = interval->began_time,
		.ended_by = { watch->host, interval->ended_by.domain, interval->ended_by.vcpu },
		.ending_cpu = interval->ending_cpu,
		.is_absent = interval->is_absent,
		.borders_absence = interval->borders_absence,
	};
}

static void hear_interval(void *context, const struct xt_interval *interval)
{
	struct xt_watch *watch = context;
	const struct xtp_stay stay = make_stay(watch, interval);

	EACH_WORKER (worker, watch->pass) {
		if (worker->plugin->stay && worker->has_begun)
			worker->plugin->stay(&worker->run, &stay);
	}
}

static void hear_entry(void *context, const struct xt_interval *interval)
{
	struct xt_watch *watch = context;
	const struct xtp_stay stay = make_stay(watch, interval);

	EACH_WORKER (worker, watch->pass) {
		if (worker->plugin->enter && worker->has_begun)
			worker->plugin->enter(&worker->run, &stay);
	}
}

static void tell_gap(struct xt_watch *watch, uint16_t cpu, uint64_t time, bool begins)
{
	EACH_WORKER (worker, watch->pass) {
		if (worker->plugin->gap)
			worker->plugin->gap(&worker->run, watch->host, cpu,
					    xt_max(time, watch->pass->trace.from), begins);
	}
}

static void tell_silence(struct xt_watch *watch, uint64_t time)
{
	const struct xtp_trace *trace = &watch->pass->trace;

	EACH_WORKER (worker, watch->pass) {
		if (worker->plugin->silence && watch->silence_end > xt_max(time, trace->from))
			worker->plugin->silence(&worker->run, watch->host,
						xt_max(time, trace->from),
						xt_min(watch->silence_end, trace->to));
	}
}

static void hear_silence(struct xt_watch *watch, const struct xt_event *event)
{
	const struct xt_pass *pass = watch->pass;
	const struct xtp_host *host = &watch->told;
	uint64_t least = event->time + find_least_silence(pass->trace.khz);
	const struct xt_traced_host *traced = &pass->sieve->trace->hosts[watch->host];
	const struct xt_clock_map clock =
		xt_clock_map_shift(&traced->clock, xt_traced_host_find_skew(traced, event->cpu));
	uint64_t until = xt_clock_map_apply(&clock, xt_record_tsc(event->record));

	watch->silent_until[event->cpu] = until;
	for (size_t i = 0; until >= least && i < host->cpu_count; i++)
		until = xt_min(until, watch->silent_until[host->cpus[i]]);
	if (until < least)
		return;
	watch->silence_end = until;
	tell_silence(watch, event->time);
}

/* A new interval's plugins must know of the gaps and the silence that go on into it. */
static void tell_what_goes_on(struct xt_watch *watch)
{
	const struct xtp_trace *trace = &watch->pass->trace;
	const struct xtp_host *host = &watch->told;

	for (size_t i = 0; i < host->cpu_count; i++) {
		for (uint32_t open = watch->open_gaps[host->cpus[i]]; open; open--)
			tell_gap(watch, host->cpus[i], trace->from, true);
	}
	tell_silence(watch, trace->from);
	xt_tracker_repeat_entries(watch->tracker);
}

static void measure_span(struct xt_watch *watch)
{
	const struct xtp_trace *range = &watch->pass->trace;
	const struct xt_traced_host *host = &watch->pass->sieve->trace->hosts[watch->host];
	struct xtp_host *told = &watch->told;

	told->from = range->from;
	told->to = range->to;
	if (range->host_count == 1)
		return;
	told->from = xt_min(xt_max(xt_clock_map_apply(&host->clock, host->first_tsc), range->from),
			    range->to);
	told->to = xt_max(xt_min(xt_clock_map_apply(&host->clock, host->last_tsc), range->to),
			  told->from);
}

static void begin_range(struct xt_pass *pass, uint64_t from)
{
	const struct xt_trace *trace = pass->sieve->trace;
	uint64_t length = pass->request->interval_cycles ?: UINT64_MAX;

	pass->trace.from = from;
	pass->trace.to = from + xt_min(length, trace->to_time - from);
	pass->plain_cycles =
		pass->sieve->filter_count || trace->run_count ? 0 : pass->trace.to - from;
	for (size_t i = 0; i < trace->host_count; i++)
		measure_span(&pass->watches[i]);
	pass->results = (struct xt_results){ trace, from, pass->trace.to, trace->host_count > 1 };
	for (size_t i = 0; i < pass->worker_count; i++) {
		const struct xt_plugin *plugin = &pass->request->lineup->plugins[i];
		struct xt_worker *worker = &pass->workers[i];

		worker->run =
			(struct xtp_run){ &xt_plugin_api, &pass->trace,
					  xt_results_allocate(&pass->results, 1,
							      plugin->definition.state_bytes) };
		worker->section = xt_results_add_section(&pass->results, plugin->definition.name,
							 plugin->is_asked);
		worker->run.is_shown = worker->section && worker->section->is_shown;
		if (pass->results.lacked_memory)
			xt_plugin_api.fail(&worker->run, "no-memory", "out of memory");
		worker->has_begun = !pass->has_failed;
		if (worker->has_begun && worker->plugin->begin)
			worker->plugin->begin(&worker->run);
	}
	for (size_t i = 0; !pass->has_failed && i < trace->host_count; i++)
		tell_what_goes_on(&pass->watches[i]);
	if (!pass->has_failed)
		xt_pass_tell_node_gaps(pass);
}

static void make_report(struct xt_worker *worker)
{
	uint64_t refusals = 0;

	if (worker->plugin->report)
		worker->plugin->report(&worker->run);
	xt_section_rank(worker->section);
	for (const struct xtp_map *map = worker->maps; map; map = map->next)
		refusals += map->refusals;
	if (refusals)
		xt_plugin_api.note(
			&worker->run, "limit",
			"a table of the report \"%s\" is full, so %s things that it met later are left out of it; narrow the report with --filter, --from or --to",
			worker->plugin->name, xt_format_count(refusals).text);
}

static void end_range(struct xt_pass *pass)
{
	const struct xt_analysis_request *request = pass->request;

	EACH_WORKER (worker, pass) {
		if (!pass->has_failed)
			make_report(worker);
	}
	EACH_WORKER (worker, pass) {
		if (worker->has_begun && worker->plugin->end)
			worker->plugin->end(&worker->run);
		for (struct xtp_map *map = worker->maps; map; map = map->next)
			xt_map_release(map);
		worker->maps = NULL;
		worker->has_begun = false;
	}
	if (!pass->has_failed && (pass->results.lacked_memory || pass->sieve->lacked_memory))
		pass->has_failed = XT_FAIL_MEMORY(pass->err);
	if (!pass->has_failed)
		pass->has_failed = request->deliver(request->context, &pass->results, pass->err);
	xt_results_release(&pass->results);
}

/* End every interval that is over by @time. The last one includes its end. */
static void reach(struct xt_pass *pass, uint64_t time)
{
	while (!pass->has_failed && time >= pass->trace.to &&
	       pass->trace.to < pass->sieve->trace->to_time) {
		for (size_t i = 0; i < pass->trace.host_count; i++)
			xt_tracker_advance(pass->watches[i].tracker, pass->trace.to);
		end_range(pass);
		begin_range(pass, pass->trace.to);
	}
}

static __attribute__((noinline)) void hear_any(struct xt_pass *pass, const struct xt_event *event)
{
	struct xt_watch *watch = &pass->watches[event->host];
	struct xt_sieve *sieve = pass->sieve;

	if (event->time >= pass->trace.to)
		reach(pass, event->time);
	if (pass->has_failed)
		return;
	if (event->kind == XT_EVENT_BEGINS_SILENCE) {
		hear_silence(watch, event);
		return;
	}
	if (event->record[0] & TRACKED_CLASSES)
		xt_tracker_follow(watch->tracker, event);
	if (event->kind != XT_EVENT_IS_RECORD && event->node) {
		xt_pass_hear_node_gap(pass, event);
	} else if (event->kind != XT_EVENT_IS_RECORD) {
		watch->open_gaps[event->cpu] += event->kind == XT_EVENT_BEGINS_GAP ? 1 : -1;
		tell_gap(watch, event->cpu, event->time, event->kind == XT_EVENT_BEGINS_GAP);
	}
	if (!xt_event_is_recorded(event) || event->time < sieve->trace->from_time)
		return;

	bool is_chosen = !sieve->filter_count || xt_sieve_has_event(sieve, event);
	if (is_chosen && watch->matched)
		xt_roster_enter(watch->matched, event->running);
	if (event->node)
		xt_router_deliver_from_node(pass->router, event, is_chosen);
	else
		xt_router_deliver(pass->router, event, is_chosen);
}

/* Most events concern nobody but the router, and are spared the cost of a larger function. */
static void hear(void *context, const struct xt_event *event)
{
	struct xt_pass *pass = context;

	if (event->kind == XT_EVENT_IS_RECORD && !(event->record[0] & TRACKED_CLASSES) &&
	    event->time - pass->trace.from < pass->plain_cycles && !pass->has_failed)
		xt_router_deliver(pass->router, event, true);
	else
		hear_any(pass, event);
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
static void mark_silent_cpus(struct xt_watch *watch, const struct xt_traced_host *host)
{
	struct xt_cpuset heard = { 0 };

	for (size_t i = 0; i < host->leg_count; i++) {
		struct xt_cpuset cpus = xt_survey_list_cpus(&host->legs[i].capture->survey);

		xt_cpuset_join(&heard, &cpus);
	}
	for (size_t i = 0; i < watch->told.cpu_count; i++) {
		if (!xt_cpuset_has(&heard, watch->told.cpus[i]))
			watch->silent_until[watch->told.cpus[i]] = UINT64_MAX;
	}
}

static struct xtp_host describe_host(const struct xt_trace *trace,
				     const struct xt_traced_host *host)
{
	struct xtp_host told = {
		.name = host->name,
		.lacks_cpus = host->coverage.lacks_cpus,
		.whole_from = host->coverage.whole_from_time,
		.whole_to = host->last_leg
				    ? xt_clock_map_apply(&host->clock, host->last_leg->whole_to_tsc)
				    : trace->end_time,
		.lists_cpus = xt_description_borrow_text(&host->description, "host", "cpu_mask"),
		.siblings = host->siblings,
		.skew = host->skew_cycles,
		.is_still_skewed = xt_traced_host_has_unmeasured_skew(host),
	};
	long double wall_ns = 0;

	if (host->cpu_khz && xt_traced_host_find_wall_time(host, &wall_ns))
		wall_ns -= (long double)xt_cycles_to_ns(
			xt_clock_map_apply(&host->clock, host->first_tsc), trace->cpu_khz);
	told.epoch_ns = wall_ns > 0 && wall_ns < (long double)INT64_MAX ? (uint64_t)wall_ns : 0;
	return told;
}

static bool watch_host(struct xt_pass *pass, uint16_t number)
{
	const struct xt_trace *trace = pass->sieve->trace;
	const struct xt_traced_host *host = &trace->hosts[number];
	struct xt_watch *watch = &pass->watches[number];
	uint16_t *cpus =
		xt_arena_allocate(&pass->arena, xt_cpuset_count(&host->all_cpus), sizeof(*cpus));
	bool matches_events = xt_sieve_needs_events(pass->sieve);

	*watch = (struct xt_watch){
		.pass = pass,
		.host = number,
		.tracker = xt_tracker_create(&host->coverage, hear_interval, watch),
		.matched = matches_events
				   ? xt_arena_allocate(&pass->arena, 1, sizeof(*watch->matched))
				   : NULL,
		.silent_until =
			xt_arena_allocate(&pass->arena, XT_MAX_CPUS, sizeof(*watch->silent_until)),
		.open_gaps =
			xt_arena_allocate(&pass->arena, XT_MAX_CPUS, sizeof(*watch->open_gaps)),
	};
	if (!cpus || !watch->tracker || (matches_events && !watch->matched) ||
	    !watch->silent_until || !watch->open_gaps)
		return false;

	struct xtp_host *told = &watch->told;
	*told = describe_host(trace, host);
	told->cpus = cpus;
	for (uint32_t cpu = xt_cpuset_next(&host->all_cpus, 0); cpu < XT_MAX_CPUS;
	     cpu = xt_cpuset_next(&host->all_cpus, cpu + 1))
		cpus[told->cpu_count++] = cpu;
	EACH_WORKER (worker, pass) {
		if (worker->plugin->enter)
			xt_tracker_tell_entries(watch->tracker, hear_entry);
	}
	mark_silent_cpus(watch, host);
	xt_foresee(host, pass->request->interval_cycles || trace->to_time < trace->end_time,
		   watch->tracker);
	warn_of_reused_ids(trace, host);
	return true;
}

static bool prepare(struct xt_pass *pass)
{
	const struct xt_trace *trace = pass->sieve->trace;
	const struct xt_lineup *lineup = pass->request->lineup;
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
		.has_filter = pass->sieve->filter_count,
		.is_interval = pass->request->interval_cycles,
		.subject = pass->request->subject,
	};
	for (; pass->worker_count < lineup->count; pass->worker_count++)
		pass->workers[pass->worker_count] = (struct xt_worker){
			.pass = pass, .plugin = &lineup->plugins[pass->worker_count].definition
		};
	pass->watches = xt_arena_allocate(&pass->arena, trace->host_count, sizeof(*pass->watches));
	pass->router = xt_router_create(pass);
	if (!hosts || !pass->watches || !pass->router || !xt_pass_describe_nodes(pass))
		return false;
	for (size_t i = 0; i < trace->host_count; i++) {
		hosts[i] = &pass->watches[i].told;
		if (!watch_host(pass, i))
			return false;
	}
	return true;
}

static void finish(struct xt_pass *pass)
{
	const struct xt_trace *trace = pass->sieve->trace;
	struct xt_shortfalls shortfalls = { 0 };
	bool follows_states = false;

	EACH_WORKER (worker, pass) {
		follows_states |= worker->plugin->stay != NULL && !worker->plugin->wants;
	}
	reach(pass, trace->to_time);
	for (size_t i = 0; !pass->has_failed && i < trace->host_count; i++) {
		struct xt_doubts doubts;

		pass->results.lacked_memory |=
			xt_tracker_finish(pass->watches[i].tracker, &doubts) != 0;
		if (follows_states)
			xt_doubts_explain(trace, &trace->hosts[i], &doubts);
	}
	if (pass->has_failed)
		return;
	xt_trace_explain_losses(trace, follows_states
					       ? "the time that this hides is counted as unknown"
					       : "they are in no count");
	xt_router_add_shortfalls(pass->router, &shortfalls);
	xt_sieve_explain(pass->sieve, &shortfalls);
}

static void note_match(void *context, const struct xt_event *event)
{
	struct xt_pass *pass = context;

	xt_roster_enter(pass->watches[event->host].matched, event->running);
}

/* A filter on events chooses the vCPUs that ran at any match, so all must be known beforehand. */
static int choose_vcpus(struct xt_pass *pass)
{
	bool follows_states = false;

	EACH_WORKER (worker, pass) {
		follows_states |= worker->plugin->stay != NULL;
	}
	if (!follows_states || !xt_sieve_needs_events(pass->sieve))
		return 0;
	return xt_sieve_replay(pass->sieve, &(struct xt_listener){ note_match, pass }, pass->err);
}

static void run(struct xt_pass *pass)
{
	const struct xt_trace *trace = pass->sieve->trace;
	struct xt_interest interest = { .wants_all = xt_sieve_needs_events(pass->sieve),
					.takes_cpu_order = !pass->request->interval_cycles &&
							   !xt_sieve_needs_events(pass->sieve) };

	xt_router_mark_interest(pass->router, &interest);
	EACH_WORKER (worker, pass) {
		interest.takes_cpu_order &=
			!worker->plugin->event || worker->plugin->takes_cpu_order;
		if (worker->plugin->silence)
			interest.silence_cycles = find_least_silence(trace->cpu_khz);
	}
	pass->has_failed = choose_vcpus(pass);
	begin_range(pass, xt_min(trace->from_time, trace->to_time));
	if (!pass->has_failed &&
	    xt_trace_replay(trace,
			    &(struct xt_listener){ hear, pass, &pass->has_failed, &interest },
			    pass->err))
		pass->has_failed = true;
	finish(pass);
	end_range(pass);
}

int xt_analyse(struct xt_sieve *sieve, const struct xt_analysis_request *request,
	       struct xt_error *err)
{
	struct xt_pass pass = { .sieve = sieve, .request = request, .err = err };

	if (prepare(&pass))
		run(&pass);
	else
		pass.has_failed = XT_FAIL_MEMORY(err);
	for (size_t i = 0; pass.watches && i < sieve->trace->host_count; i++)
		xt_tracker_destroy(pass.watches[i].tracker);
	xt_router_destroy(pass.router);
	free(pass.node_gaps);
	xt_buffer_release(&pass.notes_given);
	xt_arena_release(&pass.arena);
	return pass.has_failed ? -EIO : 0;
}
