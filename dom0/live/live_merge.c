#include "dom0/live/live_merge.h"

#include <stdio.h>
#include <stdlib.h>

#include "dom0/export/event_format.h"
#include "formats/base/text.h"
#include "formats/base/units.h"
#include "formats/xentrace/classes.h"
#include "formats/xentrace/device.h"

#define NODE_TIMEOUT_NS (500 * XT_NS_PER_MS)
/* A PVH dom0 has no watermark until it has seen a record. */
#define XEN_TIMEOUT_NS (2 * XT_NS_PER_S)
/* An event from further ahead is nonsense, and would hold up its stream for as long. */
#define MAX_AHEAD_NS (10 * XT_NS_PER_S)
#define BATCH_BYTES (64 * XT_KIB)

struct xt_live_merge {
	struct xt_live_merge_options options;
	const struct xt_live_reader_options *given;
	struct xt_live_trace *live;
	struct xt_live_run **runs; /* each is NULL if it was refused */
	size_t run_count;
	bool oom;

	/* The first has the filters for printing, and each other one has a trigger. */
	struct xt_cursor *cursors;
	struct xt_cursor states; /* for long waits */
	struct xt_event_format *formatter;
	uint64_t edition; /* of the trace, when these were prepared; 0 before that */

	uint64_t first_tsc; /* 0 until the first event */
	uint64_t xen_tsc;
	uint64_t reached_tsc;
	uint64_t shown_tsc;
	uint64_t late_events;
	uint64_t lost_records;
	uint64_t gaps;
	struct xt_buffer lines;

	uint64_t *fired_waits; /* for each vCPU, 1 + when the last wait that fired began */
	size_t vcpu_count;
	struct xt_trigger trigger;
};

struct vcpu_name {
	char text[128];
};

static uint64_t to_cycles(const struct xt_live_merge *merge, uint64_t ns)
{
	return xt_ns_to_cycles(ns, merge->options.host.cpu_khz);
}

static struct vcpu_name name_vcpu(const struct xt_trace *trace, struct xt_vcpu_id who)
{
	const struct xt_known_domain *domain =
		xt_domains_find(&trace->hosts->domains, who.domain, UINT64_MAX);
	struct vcpu_name name;

	if (domain && domain->shown)
		snprintf(name.text, sizeof(name.text), "d%uv%u (%.100s)", who.domain, who.vcpu,
			 domain->shown);
	else
		snprintf(name.text, sizeof(name.text), "d%uv%u", who.domain, who.vcpu);
	return name;
}

/* Returns false unless @record is a sample of a disk, or of what an interface sends. */
static bool name_device(const struct xt_trace *trace, const uint32_t *record,
			struct xt_buffer *words)
{
	uint32_t id = xt_header_event(record[0]);
	struct xt_ring_sample sample;

	if (id != XT_EVENT_DEVICE_DISK && id != XT_EVENT_DEVICE_TX)
		return false;
	memcpy(&sample, xt_record_payload(record), sizeof(sample));

	const struct xt_known_domain *domain =
		xt_domains_find(&trace->hosts->domains, sample.domain, UINT64_MAX);
	xt_buffer_printf(
		words, "of %s in d%u",
		xt_device_name(id == XT_EVENT_DEVICE_DISK ? XT_DEVICE_DISK : XT_DEVICE_NETWORK,
			       sample.domain, sample.device)
			.text,
		sample.domain);
	if (domain && domain->shown)
		xt_buffer_printf(words, " (%.100s)", domain->shown);
	return true;
}

static void describe_event(struct xt_cursor *cursor, const struct xt_event *event,
			   struct xt_trigger *trigger)
{
	const char *node = xt_trace_borrow_node(cursor->trace, event);
	struct xt_buffer words = { 0 };

	xt_buffer_printf(&words, "%s ", xt_event_decoder_find(&cursor->decoder, event)->name);
	if (node) {
		xt_buffer_printf(&words, "in node ");
		xt_text_escape(&words, node, strlen(node), XT_TEXT_FOR_TERMINAL);
	} else if (!name_device(cursor->trace, event->record, &words)) {
		xt_buffer_printf(&words, "on CPU %u", event->cpu);
		if (event->running.domain < XT_DOMAIN_IDLE)
			xt_buffer_printf(&words, ", in %s",
					 name_vcpu(cursor->trace, event->running).text);
	}
	snprintf(trigger->reason, sizeof(trigger->reason), "%s, at %s",
		 xt_buffer_borrow_text(&words),
		 xt_format_cycles(event->time, cursor->trace->cpu_khz).text);
	xt_buffer_release(&words);
}

/* Returns whether it is the first, which needs a reason. */
static bool fire(struct xt_trigger *trigger, uint64_t tsc)
{
	if (!trigger->count)
		trigger->tsc = tsc;
	return !trigger->count++;
}

/* A wait that goes on is delivered in pieces, and must fire only once. */
static bool is_new_wait(struct xt_live_merge *merge, const struct xt_interval *interval)
{
	for (; merge->vcpu_count <= interval->index; merge->vcpu_count++) {
		merge->oom |=
			!xt_array_grow(&merge->fired_waits, merge->vcpu_count, sizeof(uint64_t));
		if (merge->oom)
			return false;
	}
	if (merge->fired_waits[interval->index] == interval->began_time + 1)
		return false;
	merge->fired_waits[interval->index] = interval->began_time + 1;
	return true;
}

static void on_interval(void *context, const struct xt_interval *interval)
{
	struct xt_live_merge *merge = context;
	const struct xt_trace *trace = merge->states.trace;
	uint64_t waited = interval->to_time - xt_min(interval->began_time, interval->to_time);
	uint64_t limit = to_cycles(merge, merge->given->wait_ns);
	/* A new vCPU is offline too, but no record takes it there. */
	bool was_stopped = interval->state == XT_OFFLINE && interval->before != XT_RUNSTATE_UNKNOWN;
	bool goes_on = interval->after == XT_RUNSTATE_UNKNOWN;

	if ((interval->state != XT_RUNNABLE && !was_stopped) ||
	    interval->who.domain == XT_DOMAIN_IDLE || waited <= limit ||
	    !is_new_wait(merge, interval))
		return;
	if (was_stopped && goes_on && merge->options.is_down(merge->options.context, interval->who))
		return;
	if (fire(&merge->trigger, interval->began_time + limit))
		snprintf(merge->trigger.reason, sizeof(merge->trigger.reason),
			 was_stopped ? "%s paused or held offline for %s%s"
				     : "%s waiting %s for a CPU%s",
			 name_vcpu(trace, interval->who).text,
			 xt_format_cycles(waited, trace->cpu_khz).text, goes_on ? ", so far" : "");
}

static void flush_lines(struct xt_live_merge *merge)
{
	merge->oom |= merge->lines.failed;
	if (merge->lines.len && !merge->lines.failed)
		merge->options.print(merge->options.context, xt_buffer_borrow(&merge->lines));
	merge->lines.len = 0;
}

/* The ring client also gets records that the session did not choose, to know who runs. */
static bool is_chosen(const struct xt_live_reader_options *given, const struct xt_event *event)
{
	if (!event->node && xt_event_is_sample(xt_header_event(event->record[0])))
		return true;
	return event->node || ((!given->cpus || xt_cpuset_has(given->cpus, event->cpu)) &&
			       (event->kind == XT_EVENT_ENDS_GAP ||
				xt_selection_has(given->selection, xt_event_id(event))));
}

/* Make its time count from the session's start. A node's late event gets its own time back. */
static struct xt_event rebase(struct xt_live_merge *merge, struct xt_event event)
{
	if (event.node && event.ctf->tsc != event.tsc) {
		event.tsc = event.ctf->tsc;
		event.cpu = XT_NO_CPU;
	}
	merge->late_events += event.tsc < merge->shown_tsc;
	merge->shown_tsc = xt_max(merge->shown_tsc, event.tsc);
	merge->first_tsc = merge->first_tsc ?: merge->given->first_tsc ?: event.tsc;
	event.time = event.tsc - xt_min(event.tsc, merge->first_tsc);
	return event;
}

static void on_event(void *context, const struct xt_event *merged)
{
	struct xt_live_merge *merge = context;
	struct xt_loss loss;

	if (merge->states.hosts)
		xt_cursor_follow(&merge->states, merged);
	if (!merged->node && merged->kind == XT_EVENT_ENDS_GAP &&
	    xt_event_get_loss(merged, &loss)) {
		merge->lost_records += loss.count;
		merge->gaps += !loss.count;
	}
	if (!xt_event_is_recorded(merged) || !is_chosen(merge->given, merged))
		return;

	struct xt_event event = rebase(merge, *merged);
	for (size_t i = 1; i <= merge->given->trigger_count; i++) {
		if (!xt_cursor_has_event(&merge->cursors[i], &event))
			continue;
		if (fire(&merge->trigger, event.tsc))
			describe_event(&merge->cursors[i], &event, &merge->trigger);
		break;
	}
	if (merge->formatter && xt_cursor_has_event(merge->cursors, &event))
		xt_event_format_add(merge->formatter, &event, &merge->lines);
	if (merge->lines.len >= BATCH_BYTES)
		flush_lines(merge);
}

/* Pass on only "no-such-domain", and only at the start. Other notes of cursors are about files. */
static void on_cursor_note(void *context, const struct xt_error *note)
{
	const struct xt_live_merge *merge = context;

	if (!merge->edition && strcmp(note->tag, "no-such-domain") == 0)
		merge->given->notes.deliver(merge->given->notes.context, note);
}

struct xt_live_merge *xt_live_merge_create(const struct xt_live_merge_options *options)
{
	struct xt_live_merge *merge = calloc(1, sizeof(*merge));
	if (!merge)
		return NULL;

	*merge = (struct xt_live_merge){ *options, options->given };
	merge->live = xt_live_trace_create(&options->host, &(struct xt_listener){ on_event, merge },
					   &(struct xt_notes){ on_cursor_note, merge });
	merge->cursors = calloc(merge->given->trigger_count + 1, sizeof(*merge->cursors));
	if (!merge->live || !merge->cursors) {
		xt_live_merge_destroy(merge);
		return NULL;
	}
	for (size_t i = 0; i <= merge->given->trigger_count; i++)
		merge->cursors[i] = xt_live_trace_cursor(merge->live);
	merge->states = xt_live_trace_cursor(merge->live);
	return merge;
}

void xt_live_merge_destroy(struct xt_live_merge *merge)
{
	if (!merge)
		return;
	for (size_t i = 0; merge->cursors && i <= merge->given->trigger_count; i++)
		xt_cursor_release(&merge->cursors[i]);
	xt_cursor_release(&merge->states);
	xt_event_format_destroy(merge->formatter);
	xt_live_trace_destroy(merge->live);
	xt_buffer_release(&merge->lines);
	free(merge->cursors);
	free(merge->runs);
	free(merge->fired_waits);
	free(merge);
}

struct xt_live_trace *xt_live_merge_borrow_trace(struct xt_live_merge *merge)
{
	return merge->live;
}

static void note_unfollowed(const struct xt_live_merge *merge, const char *whose,
			    struct xt_error *err)
{
	xt_error_prefix(err, "%s events are recorded, but not followed live", whose);
	merge->given->notes.deliver(merge->given->notes.context, err);
}

static void add_run(struct xt_live_merge *merge, const struct xt_live_node *node)
{
	struct xt_error err;

	merge->oom = merge->oom ||
		     !xt_array_grow(&merge->runs, merge->run_count, sizeof(struct xt_live_run *));
	if (merge->oom)
		return;
	merge->runs[merge->run_count] = xt_live_trace_add_run(
		merge->live, node, merge->reached_tsc ?: merge->given->first_tsc, &err);
	if (!merge->runs[merge->run_count++])
		note_unfollowed(merge, "a node's", &err);
}

void xt_live_merge_receive(struct xt_live_merge *merge, const struct xt_msg *msg)
{
	struct xt_live_run *run =
		(size_t)msg->run < merge->run_count ? merge->runs[msg->run] : NULL;
	struct xt_error err;

	if (msg->kind == XT_MSG_RUN)
		add_run(merge, &msg->node);
	else if (run && msg->kind == XT_MSG_ANCHOR)
		xt_live_run_add_anchor(run, &msg->anchor);
	else if (run && msg->kind == XT_MSG_PACKET)
		xt_live_run_add_packet(run, msg->packet);
	else if (run && msg->kind == XT_MSG_WATERMARK)
		xt_live_run_set_watermark(run, msg->node_time);
	else if (run && xt_live_run_add_classes(run, msg->node.events_xml, &err))
		note_unfollowed(merge, "a program's", &err);
}

/* Cursors and the formatter keep what they have looked up, so they start again after a change. */
static int prepare(struct xt_live_merge *merge, struct xt_error *err)
{
	if (merge->edition == xt_live_trace_edition(merge->live))
		return 0;
	for (size_t i = 0; i <= merge->given->trigger_count; i++) {
		if (xt_cursor_prepare(&merge->cursors[i], err))
			return -ENOMEM;
	}
	merge->edition = xt_live_trace_edition(merge->live);
	if (!merge->given->prints)
		return 0;
	xt_event_format_destroy(merge->formatter);
	merge->formatter = xt_event_format_create(merge->cursors->trace, merge->cursors->schemas,
						  merge->given->style);
	return merge->formatter ? 0 : XT_FAIL_MEMORY(err);
}

static int add_filter(struct xt_cursor *cursor, const char *option, const char *text,
		      struct xt_filter_fault *fault, struct xt_error *err)
{
	size_t at = 0;
	int result = xt_cursor_add_filter(cursor, text, &at, err);

	if (result == -EINVAL)
		*fault = (struct xt_filter_fault){ option, text, at };
	return result;
}

int xt_live_merge_compile(struct xt_live_merge *merge, struct xt_filter_fault *fault,
			  struct xt_error *err)
{
	const struct xt_live_reader_options *given = merge->given;
	int result = 0;

	for (size_t i = 0; result == 0 && i < given->filter_count; i++)
		result = add_filter(merge->cursors, "--filter", given->filters[i], fault, err);
	for (size_t i = 0; result == 0 && i < given->trigger_count; i++)
		result = add_filter(&merge->cursors[i + 1], "--trigger", given->triggers[i], fault,
				    err);
	return result ?: prepare(merge, err);
}

bool xt_live_merge_needs_running(const struct xt_live_merge *merge)
{
	bool needs = merge->given->prints || merge->given->wait_ns;

	for (size_t i = 1; i <= merge->given->trigger_count; i++)
		needs |= xt_filter_borrow_needs(merge->cursors[i].filters[0])->running;
	return needs;
}

static int run_until(struct xt_live_merge *merge, uint64_t tsc)
{
	struct xt_error err;

	/* States are known only from the first watermark, by which all CPUs were traced. */
	if (merge->given->wait_ns && merge->xen_tsc && !merge->states.hosts) {
		merge->states.range.from_time = merge->xen_tsc;
		merge->oom |= xt_cursor_track(&merge->states, true, on_interval, merge, &err) != 0;
	}
	if (merge->oom || prepare(merge, &err) || xt_live_trace_advance(merge->live, tsc))
		return -ENOMEM;
	merge->reached_tsc = xt_max(merge->reached_tsc, tsc);
	/* Beyond Xen's watermark a wait may have ended. */
	if (merge->states.hosts)
		xt_cursor_advance(&merge->states, xt_min(merge->reached_tsc, merge->xen_tsc));
	flush_lines(merge);
	for (size_t i = 0; i <= merge->given->trigger_count; i++)
		merge->oom |= merge->cursors[i].oom;
	return merge->oom ? -ENOMEM : 0;
}

int xt_live_merge_advance(struct xt_live_merge *merge, uint64_t now_tsc, uint64_t xen_tsc)
{
	uint64_t nodes_tsc =
		xt_live_trace_bound_runs(merge->live, now_tsc + to_cycles(merge, MAX_AHEAD_NS));

	if (xen_tsc && xen_tsc != XT_STREAM_ENDED) {
		merge->xen_tsc = xen_tsc;
		xt_live_trace_set_xen_watermark(merge->live, xen_tsc);
	}
	/* A silent source holds the others up for no longer than its timeout. */
	xen_tsc = xen_tsc ?: now_tsc - xt_min(now_tsc, to_cycles(merge, XEN_TIMEOUT_NS));
	nodes_tsc = xt_max(nodes_tsc, now_tsc - xt_min(now_tsc, to_cycles(merge, NODE_TIMEOUT_NS)));
	return run_until(merge, xt_min(now_tsc, xt_min(xen_tsc, nodes_tsc)));
}

int xt_live_merge_finish(struct xt_live_merge *merge)
{
	const struct xt_notes *notes = &merge->given->notes;
	int result = run_until(merge, XT_STREAM_ENDED);
	uint64_t skipped = xt_live_trace_count_skipped(merge->live);

	if (merge->late_events && merge->given->prints)
		xt_note(notes, "live-late",
			"%s %s from nodes after later ones, and out of order; `xentrail dump` has all in order",
			xt_format_count(merge->late_events).text,
			merge->late_events == 1 ? "event came" : "events came");
	if (skipped)
		xt_note(notes, "live-skipped",
			"%s of the nodes' events came too fast or could not be placed in time, and were neither printed nor matched",
			xt_format_count(skipped).text);
	if (merge->lost_records || merge->gaps)
		xt_note(notes, "live-lost",
			"%s%s of Xen's records were lost before they could be printed or matched; choose fewer with -e",
			merge->gaps ? "at least " : "", xt_format_count(merge->lost_records).text);
	return result;
}

bool xt_live_merge_take_trigger(struct xt_live_merge *merge, struct xt_trigger *trigger)
{
	*trigger = merge->trigger;
	merge->trigger.count = 0;
	return trigger->count;
}
