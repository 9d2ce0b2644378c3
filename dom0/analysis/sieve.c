#include "dom0/analysis/sieve.h"

#include "formats/base/nearest.h"

struct passage {
	struct xt_sieve *sieve;
	const struct xt_listener *listener;
};

static const char *borrow_event_name(void *context)
{
	struct xt_sieve *sieve = context;
	const struct xt_meaning *meaning = xt_interpreter_find(&sieve->interpreter, sieve->event);

	return meaning->type ? meaning->type->name : NULL;
}

static const struct xt_values *borrow_values(void *context)
{
	struct xt_sieve *sieve = context;
	struct xt_interpreter *interpreter = &sieve->interpreter;

	if (!sieve->values)
		sieve->values = xt_interpreter_decode(
			interpreter, sieve->event, xt_interpreter_find(interpreter, sieve->event));
	sieve->lacked_memory |= !sieve->values;
	return sieve->values;
}

static const struct xt_known_domain *find_domain(const struct xt_sieve *sieve, uint64_t id)
{
	const struct xt_event *event = sieve->event;

	return xt_domains_find(&sieve->trace->hosts[event->host].domains, id, event->tsc);
}

static const char *borrow_domain_name(void *sieve, uint64_t id)
{
	const struct xt_known_domain *domain = find_domain(sieve, id);

	return domain ? domain->name : NULL;
}

static const char *borrow_domain_uuid(void *sieve, uint64_t id)
{
	const struct xt_known_domain *domain = find_domain(sieve, id);

	return domain ? domain->uuid : NULL;
}

static void check_domain_name(const struct xt_trace *trace, const char *name)
{
	struct xt_nearest nearest = { .typed = name };
	size_t named = 0;

	if (strcmp(name, "idle") == 0 || strcmp(name, "Domain-0") == 0)
		return;
	for (size_t host = 0; host < trace->host_count; host++) {
		const struct xt_domains *domains = &trace->hosts[host].domains;

		for (size_t i = 0; i < domains->count; i++) {
			if (!domains->list[i].name)
				continue;
			if (strcmp(domains->list[i].name, name) == 0)
				return;
			xt_nearest_offer(&nearest, domains->list[i].name);
			named++;
		}
	}
	xt_nearest_offer(&nearest, "idle");
	if (strcasecmp(name, "dom0") == 0)
		nearest = (struct xt_nearest){ .best = "Domain-0" };
	xt_note(&trace->options.capture.notes, "no-such-domain",
		"%s has no domain called \"%s\"%s%s", xt_trace_borrow_name(trace), name,
		named ? "" : ", as it names none; use the number", xt_nearest_hint(&nearest).text);
}

static void check_node_name(const struct xt_trace *trace, const char *name)
{
	struct xt_nearest nearest = { .typed = name };

	for (size_t i = 0; i < trace->run_count + trace->host_count; i++) {
		const char *own = i < trace->run_count ? trace->runs[i]->name
						       : trace->hosts[i - trace->run_count].node;

		if (own && strcmp(own, name) == 0)
			return;
		if (own)
			xt_nearest_offer(&nearest, own);
	}
	xt_note(&trace->options.capture.notes, "no-such-node", "no node is called \"%s\"%s", name,
		xt_nearest_hint(&nearest).text);
}

static bool tells_who_runs(const struct xt_trace *trace)
{
	for (size_t host = 0; host < trace->host_count; host++) {
		for (size_t leg = 0; leg < trace->hosts[host].leg_count; leg++) {
			const struct xt_survey *survey =
				&trace->hosts[host].legs[leg].capture->survey;

			for (size_t cpu = 0; cpu < survey->cpu_count; cpu++) {
				if (survey->cpus[cpu].facts.handovers)
					return true;
			}
		}
	}
	return false;
}

int xt_sieve_prepare(struct xt_sieve *sieve, struct xt_error *err)
{
	const struct xt_trace *trace = sieve->trace;
	bool needs_running = false;
	bool needs_names = false;

	for (size_t i = 0; i < sieve->filter_count; i++) {
		const struct xt_filter_needs *needs = xt_filter_borrow_needs(sieve->filters[i]);

		if (needs->clock_rate && !trace->cpu_khz)
			return XT_FAIL(
				err, EINVAL, "no-clock",
				"--filter needs the clock rate, which is not known; give --cpu-hz, or compare with a time such as 3000000cycles");
		for (size_t k = 0; k < needs->domain_name_count; k++)
			check_domain_name(trace, needs->domain_names[k]);
		for (size_t k = 0; trace->options.recording_count && k < needs->node_name_count;
		     k++)
			check_node_name(trace, needs->node_names[k]);
		needs_running |= needs->running;
		needs_names |= needs->names;
	}
	if (needs_names && trace->host_count == 1 && !trace->hosts->description.count)
		xt_note(&trace->options.capture.notes, "no-names",
			"%s names neither its host nor its domains, so tests of their names find none; use numbers, as in domain == 3",
			xt_trace_borrow_name(trace));
	if (needs_running && !trace->run_count && !tells_who_runs(trace))
		xt_note(&trace->options.capture.notes, "no-switches",
			"%s has no context switches, so no event has a domain or a vCPU; record with sched.min among the events",
			xt_trace_borrow_name(trace));

	sieve->subject = (struct xt_subject){
		.cpu_khz = trace->cpu_khz,
		.context = sieve,
		.borrow_event_name = borrow_event_name,
		.borrow_values = borrow_values,
		.borrow_domain_name = borrow_domain_name,
		.borrow_domain_uuid = borrow_domain_uuid,
	};
	if (sieve->filter_count && xt_interpreter_init(&sieve->interpreter, trace, sieve->lexicon))
		return XT_FAIL_MEMORY(err);
	return 0;
}

void xt_sieve_release(struct xt_sieve *sieve)
{
	xt_interpreter_release(&sieve->interpreter);
}

bool xt_sieve_needs_events(const struct xt_sieve *sieve)
{
	for (size_t i = 0; i < sieve->filter_count; i++) {
		if (xt_filter_borrow_needs(sieve->filters[i])->events)
			return true;
	}
	return false;
}

static bool passes_filters(struct xt_sieve *sieve, const struct xt_event *event)
{
	const struct xt_traced_host *host = &sieve->trace->hosts[event->host];
	struct xt_subject *subject = &sieve->subject;
	bool is_known = xt_is_somebody(event->running);
	bool passes = true;

	sieve->event = event;
	sieve->values = NULL;
	subject->time = event->time;
	subject->tsc = event->tsc;
	subject->host_khz = host->cpu_khz;
	subject->id = xt_header_event(event->record[0]);
	subject->cpu = event->cpu == XT_NO_CPU ? XT_SUBJECT_UNKNOWN : event->cpu;
	subject->domain = is_known ? event->running.domain : XT_SUBJECT_UNKNOWN;
	subject->vcpu = is_known && event->running.vcpu != XT_NO_VCPU ? event->running.vcpu
								      : XT_SUBJECT_UNKNOWN;
	subject->host = host->name;
	subject->node = xt_trace_borrow_node(sieve->trace, event);
	for (size_t i = 0; passes && i < sieve->filter_count; i++)
		passes = xt_filter_matches(sieve->filters[i], subject);
	sieve->event = NULL;
	return passes;
}

bool xt_sieve_has_vcpu(struct xt_sieve *sieve, uint16_t host, struct xt_vcpu_id who, uint64_t tsc)
{
	static const uint32_t nothing[] = { XT_EVENT_PADDING };
	const struct xt_run *run = xt_trace_find_run(sieve->trace, host, who.domain);

	return passes_filters(sieve, &(struct xt_event){ .tsc = tsc,
							 .record = nothing,
							 .running = who,
							 .host = host,
							 .node = run ? run->source.number : 0 });
}

bool xt_sieve_has_event(struct xt_sieve *sieve, const struct xt_event *event)
{
	return event->time >= sieve->trace->from_time && xt_event_is_recorded(event) &&
	       (!sieve->filter_count || passes_filters(sieve, event));
}

static void pass_on(void *context, const struct xt_event *event)
{
	const struct passage *passage = context;

	if (xt_sieve_has_event(passage->sieve, event))
		passage->listener->hear(passage->listener->context, event);
}

int xt_sieve_replay(struct xt_sieve *sieve, const struct xt_listener *listener,
		    struct xt_error *err)
{
	struct passage passage = { sieve, listener };

	int result = xt_trace_replay(
		sieve->trace, &(struct xt_listener){ pass_on, &passage, listener->has_had_enough },
		err);
	return result == 0 && sieve->lacked_memory ? XT_FAIL_MEMORY(err) : result;
}

void xt_sieve_explain(const struct xt_sieve *sieve, const struct xt_shortfalls *seen)
{
	struct xt_shortfalls most = { 0 };

	if (sieve->filter_count)
		xt_interpreter_add_shortfalls(&sieve->interpreter, &most);
	/* The two may have looked at the same events, so the counts cannot be added. */
	for (size_t i = 0; i < XT_SHORTFALL_COUNT; i++) {
		if (seen->counts[i] <= most.counts[i])
			continue;
		most.counts[i] = seen->counts[i];
		most.lowest_ids[i] = seen->lowest_ids[i];
	}
	xt_shortfalls_explain(&most, sieve->trace, sieve->lexicon);
}
