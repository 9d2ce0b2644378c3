#include "dom0/trace/cursor.h"

#include <stdlib.h>

#include "dom0/trace/domain_names.h"
#include "formats/base/nearest.h"

struct passage {
	struct xt_cursor *cursor;
	const struct xt_listener *listener;
};

static const char *borrow_event_name(void *context)
{
	struct xt_cursor *cursor = context;
	const struct xt_event_type_ref *type_ref =
		xt_event_decoder_find(&cursor->decoder, cursor->event);

	return type_ref->type ? type_ref->type->name : NULL;
}

static const struct xt_values *borrow_values(void *context)
{
	struct xt_cursor *cursor = context;
	struct xt_event_decoder *decoder = &cursor->decoder;

	if (!cursor->values)
		cursor->values = xt_event_decoder_decode(
			decoder, cursor->event, xt_event_decoder_find(decoder, cursor->event));
	cursor->oom |= !cursor->values;
	return cursor->values;
}

static const struct xt_known_domain *find_domain(const struct xt_cursor *cursor, uint64_t id)
{
	const struct xt_event *event = cursor->event;

	return xt_domains_find(&cursor->trace->hosts[event->host].domains, id, event->tsc);
}

static const char *borrow_domain_name(void *cursor, uint64_t id)
{
	const struct xt_known_domain *domain = find_domain(cursor, id);

	return domain ? domain->name : NULL;
}

static const char *borrow_domain_uuid(void *cursor, uint64_t id)
{
	const struct xt_known_domain *domain = find_domain(cursor, id);

	return domain ? domain->uuid : NULL;
}

static void check_node_name(const struct xt_trace *trace, const char *name)
{
	struct xt_nearest nearest = { .typed = name };

	for (size_t i = 0; i < trace->run_count + trace->host_count; i++) {
		const char *own = i < trace->run_count ? trace->runs[i]->name
						       : trace->hosts[i - trace->run_count].node;
		const char *uuid = i < trace->run_count ? trace->runs[i]->uuid : NULL;

		if (xt_domain_is_called(&(struct xt_domain_ref){ 0, own, uuid }, name))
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
		for (size_t segment = 0; segment < trace->hosts[host].segment_count; segment++) {
			const struct xt_scan *scan =
				&trace->hosts[host].segments[segment].capture->scan;

			for (size_t cpu = 0; cpu < scan->cpu_count; cpu++) {
				if (scan->cpus[cpu].facts.context_switches)
					return true;
			}
		}
	}
	return false;
}

struct xt_cursor xt_cursor_within(const struct xt_cursor *other, uint64_t from_time,
				  uint64_t to_time)
{
	uint64_t end_time = other->trace->end_time;

	from_time = xt_min(from_time, end_time);
	return (struct xt_cursor){ other->trace,
				   other->schemas,
				   { from_time, xt_min(xt_max(to_time, from_time), end_time) } };
}

int xt_cursor_add_filter(struct xt_cursor *cursor, const char *text, size_t *fault_at,
			 struct xt_error *err)
{
	struct xt_filter **filter =
		xt_array_grow(&cursor->filters, cursor->filter_count, sizeof(struct xt_filter *));
	if (!filter)
		return XT_FAIL_MEMORY(err);

	int result = xt_filter_compile(text, cursor->schemas, filter, fault_at, err);
	cursor->filter_count += result == 0;
	return result;
}

int xt_cursor_prepare(struct xt_cursor *cursor, struct xt_error *err)
{
	const struct xt_trace *trace = cursor->trace;
	bool needs_running = false;
	bool needs_names = false;

	for (size_t i = 0; i < cursor->filter_count; i++) {
		const struct xt_filter_needs *needs = xt_filter_borrow_needs(cursor->filters[i]);

		if (needs->clock_rate && !trace->cpu_khz)
			return XT_FAIL(
				err, EINVAL, "no-clock",
				"--filter needs the clock rate, which is not known; give --cpu-hz, or compare with a time such as 3000000cycles");
		for (size_t k = 0; k < needs->domain_name_count; k++)
			xt_trace_check_domain_name(trace, needs->domain_names[k]);
		for (size_t k = 0; trace->options.recording_count && k < needs->node_name_count;
		     k++)
			check_node_name(trace, needs->node_names[k]);
		xt_filter_forget_texts(cursor->filters[i]);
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

	cursor->subject = (struct xt_subject){
		.cpu_khz = trace->cpu_khz,
		.context = cursor,
		.borrow_event_name = borrow_event_name,
		.borrow_values = borrow_values,
		.borrow_domain_name = borrow_domain_name,
		.borrow_domain_uuid = borrow_domain_uuid,
	};
	xt_event_decoder_release(&cursor->decoder);
	if (cursor->filter_count && xt_event_decoder_init(&cursor->decoder, trace, cursor->schemas))
		return XT_FAIL_MEMORY(err);
	return 0;
}

void xt_cursor_release(struct xt_cursor *cursor)
{
	xt_cursor_stop_tracking(cursor);
	xt_event_decoder_release(&cursor->decoder);
	for (size_t i = 0; i < cursor->filter_count; i++)
		xt_filter_destroy(cursor->filters[i]);
	free(cursor->filters);
}

bool xt_cursor_needs_events(const struct xt_cursor *cursor)
{
	for (size_t i = 0; i < cursor->filter_count; i++) {
		if (xt_filter_borrow_needs(cursor->filters[i])->events)
			return true;
	}
	return false;
}

static bool passes_filters(struct xt_cursor *cursor, const struct xt_event *event)
{
	const struct xt_traced_host *host = &cursor->trace->hosts[event->host];
	struct xt_subject *subject = &cursor->subject;
	bool is_known = xt_is_somebody(event->running);
	bool passes = true;

	cursor->event = event;
	cursor->values = NULL;
	subject->time = event->time;
	subject->tsc = event->tsc;
	subject->host_khz = host->cpu_khz;
	subject->id = xt_event_id(event);
	subject->cpu = event->cpu == XT_NO_CPU ? XT_SUBJECT_UNKNOWN : event->cpu;
	subject->domain = is_known ? event->running.domain : XT_SUBJECT_UNKNOWN;
	subject->vcpu = is_known && event->running.vcpu != XT_NO_VCPU ? event->running.vcpu
								      : XT_SUBJECT_UNKNOWN;
	subject->host = host->name;
	subject->node = xt_trace_borrow_node(cursor->trace, event);
	for (size_t i = 0; passes && i < cursor->filter_count; i++)
		passes = xt_filter_matches(cursor->filters[i], subject);
	cursor->event = NULL;
	return passes;
}

bool xt_cursor_has_vcpu(struct xt_cursor *cursor, uint16_t host, struct xt_vcpu_id who,
			uint64_t tsc)
{
	static const uint32_t nothing[] = { XT_EVENT_PADDING };

	if (!cursor->filter_count)
		return true;
	if (cursor->notes_matches)
		return xt_vcpu_table_has(&cursor->hosts[host].matched, who);

	const struct xt_run *run = xt_trace_find_run(cursor->trace, host, who.domain);
	return passes_filters(cursor, &(struct xt_event){ .tsc = tsc,
							  .record = nothing,
							  .running = who,
							  .host = host,
							  .node = run ? run->source.number : 0 });
}

static bool matches(struct xt_cursor *cursor, const struct xt_event *event)
{
	if (!passes_filters(cursor, event))
		return false;
	if (cursor->notes_matches)
		xt_vcpu_table_enter(&cursor->hosts[event->host].matched, event->running,
				    &cursor->oom);
	return true;
}

bool xt_cursor_has_event(struct xt_cursor *cursor, const struct xt_event *event)
{
	return event->time >= cursor->range.from_time && event->time <= cursor->range.to_time &&
	       xt_event_is_recorded(event) && (!cursor->filter_count || matches(cursor, event));
}

static void pass_on(void *context, const struct xt_event *event)
{
	const struct passage *passage = context;

	if (xt_cursor_has_event(passage->cursor, event) && passage->listener->callback)
		passage->listener->callback(passage->listener->context, event);
}

static bool pass_question(void *context, const struct xt_run *run, uint32_t id)
{
	const struct xt_listener *listener = ((const struct passage *)context)->listener;

	return listener->wants_of_node(listener->context, run, id);
}

int xt_cursor_replay(struct xt_cursor *cursor, const struct xt_listener *listener,
		     struct xt_error *err)
{
	struct passage passage = { cursor, listener };

	int result = xt_trace_replay(
		cursor->trace, cursor->range,
		&(struct xt_listener){ pass_on, &passage, listener->stop, listener->interest,
				       listener->wants_of_node ? pass_question : NULL },
		err);
	return result == 0 && cursor->oom ? XT_FAIL_MEMORY(err) : result;
}

void xt_cursor_explain(const struct xt_cursor *cursor, const struct xt_decode_stats *seen)
{
	struct xt_decode_stats most = { 0 };

	if (cursor->filter_count)
		xt_event_decoder_add_decode_stats(&cursor->decoder, &most);
	/* The two may have looked at the same events, so the counts cannot be added. */
	for (size_t i = 0; i < XT_DECODE_STAT_COUNT; i++) {
		if (seen->counts[i] <= most.counts[i])
			continue;
		most.counts[i] = seen->counts[i];
		most.lowest_ids[i] = seen->lowest_ids[i];
	}
	xt_decode_stats_explain(&most, cursor->trace, cursor->schemas);
}
