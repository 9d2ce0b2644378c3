#include "dom0/cli/live/sentry.h"

#include <stdlib.h>

#include "dom0/timeline/live_run.h"
#include "dom0/timeline/placer.h"
#include "dom0/timeline/tracker.h"
#include "formats/base/units.h"
#include "formats/xentrace/classes.h"

#define NODE_PATIENCE_NS (500 * XT_NS_PER_MS)
/* A PVH dom0 has no watermark until it has seen a record. */
#define XEN_PATIENCE_NS (2 * XT_NS_PER_S)
/* An event from further ahead is nonsense, and would hold up its stream for as long. */
#define FURTHEST_AHEAD_NS (10 * XT_NS_PER_S)
#define BATCH_BYTES (64 * XT_KIB)

struct xt_sentry {
	struct xt_sentry_options options;
	struct xt_scene *scene;
	struct xt_live_runs shared;
	struct xt_live_run **runs; /* each is NULL if it was refused */
	size_t run_count;
	struct xt_placer *placer;
	bool lacked_memory;

	uint64_t first_tsc; /* 0 until the first event */
	uint64_t xen_tsc;
	uint64_t reached_tsc;
	uint64_t shown_tsc;
	uint64_t late_events;
	uint64_t lost_records;
	uint64_t gaps;
	struct xt_buffer lines;

	struct xt_tracker *tracker;
	uint64_t *fired_waits; /* for each vCPU, 1 + when the last wait that fired began */
	size_t vcpu_count;
	struct xt_trigger trigger;
};

static uint64_t to_cycles(const struct xt_sentry *sentry, uint64_t ns)
{
	return xt_ns_to_cycles(ns, sentry->options.given->cpu_khz);
}

static struct xt_label format_cycles(const struct xt_sentry *sentry, uint64_t cycles)
{
	return xt_format_cycles(cycles, sentry->options.given->cpu_khz);
}

/* Returns whether it is the first, which needs a reason. */
static bool fire(struct xt_sentry *sentry, uint64_t tsc)
{
	if (!sentry->trigger.count)
		sentry->trigger.tsc = tsc;
	return !sentry->trigger.count++;
}

static uint64_t *borrow_fired_wait(struct xt_sentry *sentry, size_t index)
{
	for (; sentry->vcpu_count <= index; sentry->vcpu_count++) {
		if (!xt_array_grow(&sentry->fired_waits, sentry->vcpu_count, sizeof(uint64_t))) {
			sentry->lacked_memory = true;
			return NULL;
		}
	}
	return &sentry->fired_waits[index];
}

/* A wait that goes on comes here again and again, in pieces. */
static void hear_interval(void *context, const struct xt_interval *interval)
{
	struct xt_sentry *sentry = context;
	uint64_t waited = interval->to_time - xt_min(interval->began_time, interval->to_time);
	uint64_t limit = to_cycles(sentry, sentry->options.given->wait_ns);
	/* A new vCPU is offline too, but no record takes it there. */
	bool was_stopped = interval->state == XT_OFFLINE && interval->before != XT_RUNSTATE_UNKNOWN;

	if ((interval->state != XT_RUNNABLE && !was_stopped) ||
	    interval->who.domain == XT_DOMAIN_IDLE || waited <= limit)
		return;

	uint64_t *fired = borrow_fired_wait(sentry, interval->index);
	if (!fired || *fired == interval->began_time + 1)
		return;
	*fired = interval->began_time + 1;
	if (was_stopped && interval->after == XT_RUNSTATE_UNKNOWN &&
	    sentry->options.is_down(sentry->options.context, interval->who))
		return;
	if (fire(sentry, interval->began_time + limit))
		snprintf(sentry->trigger.reason, sizeof(sentry->trigger.reason),
			 was_stopped ? "%s paused or held offline for %s%s"
				     : "%s waiting %s for a CPU%s",
			 xt_scene_name_vcpu(sentry->scene, interval->who).text,
			 format_cycles(sentry, waited).text,
			 interval->after == XT_RUNSTATE_UNKNOWN ? ", so far" : "");
}

static void flush_lines(struct xt_sentry *sentry)
{
	sentry->lacked_memory |= sentry->lines.failed;
	if (sentry->lines.len && !sentry->lines.failed)
		sentry->options.print(sentry->options.context, xt_buffer_borrow(&sentry->lines));
	sentry->lines.len = 0;
}

/* The tap has more than the session chose, to tell who runs. */
static bool is_chosen(const struct xt_sentry *sentry, const struct xt_event *event)
{
	const struct xt_lookout_options *given = sentry->options.given;

	if (event->node)
		return true;
	return (!given->cpus || xt_cpuset_has(given->cpus, event->cpu)) &&
	       (event->kind == XT_EVENT_ENDS_GAP ||
		xt_selection_has(given->selection, xt_header_event(event->record[0])));
}

static void follow_xen(struct xt_sentry *sentry, const struct xt_event *event)
{
	struct xt_loss loss;

	xt_placer_follow(sentry->placer, event);
	if (sentry->tracker)
		xt_tracker_follow(sentry->tracker, event);
	if (event->kind == XT_EVENT_ENDS_GAP && xt_loss_decode(event->record, &loss)) {
		sentry->lost_records += loss.count;
		sentry->gaps += !loss.count;
	}
}

/* The merger gave a late event its stream's time, and it gets its own back. */
static struct xt_event place(struct xt_sentry *sentry, const struct xt_event *merged)
{
	struct xt_event event = *merged;

	if (event.node) {
		event.tsc = xt_record_tsc(event.record);
		if (event.tsc == merged->tsc && event.tsc < sentry->xen_tsc)
			event.cpu = xt_placer_find_cpu(sentry->placer, merged);
	}
	sentry->late_events += event.tsc < sentry->shown_tsc;
	sentry->shown_tsc = xt_max(sentry->shown_tsc, event.tsc);
	sentry->first_tsc = sentry->first_tsc ?: sentry->options.given->first_tsc ?: event.tsc;
	event.time = event.tsc - xt_min(event.tsc, sentry->first_tsc);
	return event;
}

static void hear_event(void *context, const struct xt_event *merged)
{
	struct xt_sentry *sentry = context;

	if (!merged->node)
		follow_xen(sentry, merged);
	if (!xt_event_is_recorded(merged) || !is_chosen(sentry, merged))
		return;

	struct xt_event event = place(sentry, merged);
	if (xt_scene_is_trigger(sentry->scene, &event) && fire(sentry, event.tsc))
		xt_scene_name_event(sentry->scene, &event, sentry->trigger.reason,
				    sizeof(sentry->trigger.reason));
	xt_scene_print(sentry->scene, &event, &sentry->lines);
	if (sentry->lines.len >= BATCH_BYTES)
		flush_lines(sentry);
}

struct xt_sentry *xt_sentry_create(const struct xt_sentry_options *options)
{
	struct xt_sentry *sentry = calloc(1, sizeof(*sentry));
	if (!sentry)
		return NULL;

	sentry->options = *options;
	sentry->scene = xt_scene_create(options->given, options->cpu_count, &options->platform,
					&options->notes);
	sentry->shared.backlog = xt_backlog_create(options->cpu_count, hear_event, sentry);
	sentry->placer = xt_placer_create(0, XT_STREAM_ENDED);
	if (sentry->scene && sentry->shared.backlog && sentry->placer)
		return sentry;
	xt_sentry_destroy(sentry);
	return NULL;
}

void xt_sentry_destroy(struct xt_sentry *sentry)
{
	if (!sentry)
		return;
	for (size_t i = 0; i < sentry->run_count; i++) {
		if (sentry->runs[i])
			xt_live_run_release(sentry->runs[i]);
		free(sentry->runs[i]);
	}
	free(sentry->runs);
	xt_values_release(&sentry->shared.scratch);
	xt_backlog_destroy(sentry->shared.backlog);
	xt_placer_destroy(sentry->placer);
	xt_tracker_destroy(sentry->tracker);
	xt_scene_destroy(sentry->scene);
	xt_buffer_release(&sentry->lines);
	free(sentry->fired_waits);
	free(sentry);
}

struct xt_scene *xt_sentry_borrow_scene(struct xt_sentry *sentry)
{
	return sentry->scene;
}

void xt_sentry_add_run(struct xt_sentry *sentry, const struct xt_lookout_node *node)
{
	struct xt_node_source source = { .domain = node->domain, .to_tsc = XT_STREAM_ENDED };
	struct xt_error err;

	struct xt_live_run **place = sentry->lacked_memory
					     ? NULL
					     : xt_array_grow(&sentry->runs, sentry->run_count,
							     sizeof(struct xt_live_run *));
	sentry->lacked_memory = !place;
	if (!place)
		return;
	sentry->run_count++;
	if (xt_scene_add_node(sentry->scene, node, &source, &err)) {
		xt_error_prefix(&err, "a node's events are recorded, but not followed live");
		sentry->options.notes.deliver(sentry->options.notes.context, &err);
		return;
	}

	source.started_tsc = sentry->reached_tsc ?: sentry->options.given->first_tsc;
	source.alignment = xt_alignment_create(node->clock_khz, sentry->options.given->cpu_khz);
	*place = source.alignment ? calloc(1, sizeof(**place)) : NULL;
	sentry->lacked_memory = !*place;
	if (*place)
		**place = (struct xt_live_run){ &sentry->shared, source };
	else
		xt_alignment_destroy(source.alignment);
}

static struct xt_live_run *find_run(const struct xt_sentry *sentry, int run)
{
	return run >= 0 && (size_t)run < sentry->run_count ? sentry->runs[run] : NULL;
}

void xt_sentry_add_classes(struct xt_sentry *sentry, int run, struct xt_span events_xml)
{
	struct xt_error err;

	if (!find_run(sentry, run) ||
	    xt_scene_add_classes(sentry->scene, events_xml, &sentry->runs[run]->source, &err) == 0)
		return;
	xt_error_prefix(&err, "a program's events are recorded, but not followed live");
	sentry->options.notes.deliver(sentry->options.notes.context, &err);
}

void xt_sentry_add_anchor(struct xt_sentry *sentry, int run, const struct xt_anchor *anchor)
{
	if (find_run(sentry, run) && xt_live_run_add_anchor(sentry->runs[run], anchor))
		sentry->lacked_memory = true;
}

void xt_sentry_add_packet(struct xt_sentry *sentry, int run, struct xt_span packet)
{
	if (find_run(sentry, run) && xt_live_run_add_packet(sentry->runs[run], packet))
		sentry->lacked_memory = true;
}

void xt_sentry_promise(struct xt_sentry *sentry, int run, uint64_t node_time)
{
	if (find_run(sentry, run))
		sentry->runs[run]->promised_time =
			xt_max(sentry->runs[run]->promised_time, node_time);
}

void xt_sentry_end_run(struct xt_sentry *sentry, int run)
{
	if (find_run(sentry, run))
		sentry->runs[run]->has_ended = true;
}

void xt_sentry_add_window(void *context, uint32_t cpu, const uint32_t *records, size_t len)
{
	xt_backlog_add(((struct xt_sentry *)context)->shared.backlog, cpu, records, len);
}

/* Up to when we go on, with a source that is complete up to @tsc. */
static uint64_t wait_for(const struct xt_sentry *sentry, uint64_t tsc, uint64_t now_tsc,
			 uint64_t patience_ns)
{
	return xt_max(tsc, now_tsc - xt_min(now_tsc, to_cycles(sentry, patience_ns)));
}

/* The tracker must know from when all CPUs were traced, which is by the first watermark. */
static void begin_tracking(struct xt_sentry *sentry)
{
	struct xt_coverage coverage = { sentry->xen_tsc, XT_STREAM_ENDED, sentry->xen_tsc };

	if (sentry->tracker || !sentry->xen_tsc || !sentry->options.given->wait_ns)
		return;
	sentry->tracker = xt_tracker_create(&coverage, hear_interval, sentry);
	sentry->lacked_memory |= !sentry->tracker;
}

static int run_until(struct xt_sentry *sentry, uint64_t tsc)
{
	begin_tracking(sentry);
	sentry->lacked_memory |= xt_scene_prepare(sentry->scene) ||
				 xt_backlog_run(sentry->shared.backlog, tsc) ||
				 xt_scene_lacked_memory(sentry->scene);
	sentry->reached_tsc = xt_max(sentry->reached_tsc, tsc);
	/* Beyond Xen's watermark a wait may have ended. */
	if (sentry->tracker)
		xt_tracker_advance(sentry->tracker, xt_min(sentry->reached_tsc, sentry->xen_tsc));
	flush_lines(sentry);
	return sentry->lacked_memory ? -ENOMEM : 0;
}

int xt_sentry_advance(struct xt_sentry *sentry, uint64_t now_tsc, uint64_t xen_tsc)
{
	uint64_t tsc = xt_min(now_tsc, xen_tsc ?: wait_for(sentry, 0, now_tsc, XEN_PATIENCE_NS));

	if (xen_tsc != XT_STREAM_ENDED)
		sentry->xen_tsc = xen_tsc;
	for (size_t i = 0; i < sentry->run_count; i++) {
		struct xt_live_run *run = sentry->runs[i];

		if (!run)
			continue;
		run->source.to_tsc = now_tsc + to_cycles(sentry, FURTHEST_AHEAD_NS);
		tsc = xt_min(tsc, wait_for(sentry, xt_live_run_watermark(run), now_tsc,
					   NODE_PATIENCE_NS));
	}
	return run_until(sentry, tsc);
}

static void explain(const struct xt_sentry *sentry)
{
	const struct xt_notes *notes = &sentry->options.notes;
	uint64_t unshown = 0;

	for (size_t i = 0; i < sentry->run_count; i++)
		unshown += sentry->runs[i] ? xt_live_run_count_unshown(sentry->runs[i]) : 0;
	if (sentry->late_events && sentry->options.given->prints)
		xt_note(notes, "live-late",
			"%s %s from nodes after later ones, and out of order; `xentrail dump` has all in order",
			xt_format_count(sentry->late_events).text,
			sentry->late_events == 1 ? "event came" : "events came");
	if (unshown)
		xt_note(notes, "live-skipped",
			"%s of the nodes' events came too fast or could not be placed in time, and were neither printed nor matched",
			xt_format_count(unshown).text);
	if (sentry->lost_records || sentry->gaps)
		xt_note(notes, "live-lost",
			"%s%s of Xen's records were lost before they could be printed or matched; choose fewer with -e",
			sentry->gaps ? "at least " : "",
			xt_format_count(sentry->lost_records).text);
}

int xt_sentry_finish(struct xt_sentry *sentry)
{
	int result = run_until(sentry, XT_STREAM_ENDED);

	explain(sentry);
	return result;
}

bool xt_sentry_take_trigger(struct xt_sentry *sentry, struct xt_trigger *trigger)
{
	*trigger = sentry->trigger;
	sentry->trigger.count = 0;
	return trigger->count;
}
