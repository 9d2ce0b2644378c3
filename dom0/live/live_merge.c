#include "dom0/live/live_merge.h"

#include <stdlib.h>

#include "dom0/state/cpu_lookup.h"
#include "dom0/state/tracker.h"
#include "dom0/trace/live/live_run.h"
#include "formats/base/units.h"
#include "formats/xentrace/classes.h"

#define NODE_TIMEOUT_NS (500 * XT_NS_PER_MS)
/* A PVH dom0 has no watermark until it has seen a record. */
#define XEN_TIMEOUT_NS (2 * XT_NS_PER_S)
/* An event from further ahead is nonsense, and would hold up its stream for as long. */
#define FURTHEST_AHEAD_NS (10 * XT_NS_PER_S)
#define BATCH_BYTES (64 * XT_KIB)

struct xt_live_merge {
	struct xt_live_merge_options options;
	struct xt_scene *scene;
	struct xt_live_runs shared;
	struct xt_live_run **runs; /* each is NULL if it was refused */
	size_t run_count;
	struct xt_cpu_lookup *cpu_lookup;
	bool oom;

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

static uint64_t to_cycles(const struct xt_live_merge *live_merge, uint64_t ns)
{
	return xt_ns_to_cycles(ns, live_merge->options.given->cpu_khz);
}

static struct xt_label format_cycles(const struct xt_live_merge *live_merge, uint64_t cycles)
{
	return xt_format_cycles(cycles, live_merge->options.given->cpu_khz);
}

/* Returns whether it is the first, which needs a reason. */
static bool fire(struct xt_live_merge *live_merge, uint64_t tsc)
{
	if (!live_merge->trigger.count)
		live_merge->trigger.tsc = tsc;
	return !live_merge->trigger.count++;
}

static uint64_t *borrow_fired_wait(struct xt_live_merge *live_merge, size_t index)
{
	for (; live_merge->vcpu_count <= index; live_merge->vcpu_count++) {
		if (!xt_array_grow(&live_merge->fired_waits, live_merge->vcpu_count,
				   sizeof(uint64_t))) {
			live_merge->oom = true;
			return NULL;
		}
	}
	return &live_merge->fired_waits[index];
}

/* A wait that goes on comes here again and again, in pieces. */
static void on_interval(void *context, const struct xt_interval *interval)
{
	struct xt_live_merge *live_merge = context;
	uint64_t waited = interval->to_time - xt_min(interval->began_time, interval->to_time);
	uint64_t limit = to_cycles(live_merge, live_merge->options.given->wait_ns);
	/* A new vCPU is offline too, but no record takes it there. */
	bool was_stopped = interval->state == XT_OFFLINE && interval->before != XT_RUNSTATE_UNKNOWN;

	if ((interval->state != XT_RUNNABLE && !was_stopped) ||
	    interval->who.domain == XT_DOMAIN_IDLE || waited <= limit)
		return;

	uint64_t *fired = borrow_fired_wait(live_merge, interval->index);
	if (!fired || *fired == interval->began_time + 1)
		return;
	*fired = interval->began_time + 1;
	if (was_stopped && interval->after == XT_RUNSTATE_UNKNOWN &&
	    live_merge->options.is_down(live_merge->options.context, interval->who))
		return;
	if (fire(live_merge, interval->began_time + limit))
		snprintf(live_merge->trigger.reason, sizeof(live_merge->trigger.reason),
			 was_stopped ? "%s paused or held offline for %s%s"
				     : "%s waiting %s for a CPU%s",
			 xt_scene_name_vcpu(live_merge->scene, interval->who).text,
			 format_cycles(live_merge, waited).text,
			 interval->after == XT_RUNSTATE_UNKNOWN ? ", so far" : "");
}

static void flush_lines(struct xt_live_merge *live_merge)
{
	live_merge->oom |= live_merge->lines.failed;
	if (live_merge->lines.len && !live_merge->lines.failed)
		live_merge->options.print(live_merge->options.context,
					  xt_buffer_borrow(&live_merge->lines));
	live_merge->lines.len = 0;
}

/* The ring client has more than the session chose, to tell who runs. */
static bool is_chosen(const struct xt_live_merge *live_merge, const struct xt_event *event)
{
	const struct xt_live_reader_options *given = live_merge->options.given;

	if (event->node)
		return true;
	return (!given->cpus || xt_cpuset_has(given->cpus, event->cpu)) &&
	       (event->kind == XT_EVENT_ENDS_GAP ||
		xt_selection_has(given->selection, xt_header_event(event->record[0])));
}

static void follow_xen(struct xt_live_merge *live_merge, const struct xt_event *event)
{
	struct xt_loss loss;

	xt_cpu_lookup_follow(live_merge->cpu_lookup, event);
	if (live_merge->tracker)
		xt_tracker_follow(live_merge->tracker, event);
	if (event->kind == XT_EVENT_ENDS_GAP && xt_loss_decode(event->record, &loss)) {
		live_merge->lost_records += loss.count;
		live_merge->gaps += !loss.count;
	}
}

/* The merger gave a late event its stream's time, and it gets its own back. */
static struct xt_event place(struct xt_live_merge *live_merge, const struct xt_event *merged)
{
	struct xt_event event = *merged;

	if (event.node) {
		event.tsc = event.ctf->tsc;
		if (event.tsc == merged->tsc && event.tsc < live_merge->xen_tsc)
			event.cpu = xt_cpu_lookup_find_cpu(live_merge->cpu_lookup, merged);
	}
	live_merge->late_events += event.tsc < live_merge->shown_tsc;
	live_merge->shown_tsc = xt_max(live_merge->shown_tsc, event.tsc);
	live_merge->first_tsc = live_merge->first_tsc ?: live_merge->options.given->first_tsc ?: event.tsc;
	event.time = event.tsc - xt_min(event.tsc, live_merge->first_tsc);
	return event;
}

static void on_event(void *context, const struct xt_event *merged)
{
	struct xt_live_merge *live_merge = context;

	if (!merged->node)
		follow_xen(live_merge, merged);
	if (!xt_event_is_recorded(merged) || !is_chosen(live_merge, merged))
		return;

	struct xt_event event = place(live_merge, merged);
	if (xt_scene_is_trigger(live_merge->scene, &event) && fire(live_merge, event.tsc))
		xt_scene_name_event(live_merge->scene, &event, live_merge->trigger.reason,
				    sizeof(live_merge->trigger.reason));
	xt_scene_print(live_merge->scene, &event, &live_merge->lines);
	if (live_merge->lines.len >= BATCH_BYTES)
		flush_lines(live_merge);
}

struct xt_live_merge *xt_live_merge_create(const struct xt_live_merge_options *options)
{
	struct xt_live_merge *live_merge = calloc(1, sizeof(*live_merge));
	if (!live_merge)
		return NULL;

	live_merge->options = *options;
	live_merge->scene = xt_scene_create(options->given, options->cpu_count, &options->platform,
					    &options->notes);
	live_merge->shared.live_source =
		xt_live_source_create(options->cpu_count, on_event, live_merge);
	live_merge->cpu_lookup = xt_cpu_lookup_create(0, XT_STREAM_ENDED);
	if (live_merge->scene && live_merge->shared.live_source && live_merge->cpu_lookup)
		return live_merge;
	xt_live_merge_destroy(live_merge);
	return NULL;
}

void xt_live_merge_destroy(struct xt_live_merge *live_merge)
{
	if (!live_merge)
		return;
	for (size_t i = 0; i < live_merge->run_count; i++) {
		if (live_merge->runs[i])
			xt_live_run_release(live_merge->runs[i]);
		free(live_merge->runs[i]);
	}
	free(live_merge->runs);
	xt_values_release(&live_merge->shared.scratch);
	xt_live_source_destroy(live_merge->shared.live_source);
	xt_cpu_lookup_destroy(live_merge->cpu_lookup);
	xt_tracker_destroy(live_merge->tracker);
	xt_scene_destroy(live_merge->scene);
	xt_buffer_release(&live_merge->lines);
	free(live_merge->fired_waits);
	free(live_merge);
}

struct xt_scene *xt_live_merge_borrow_scene(struct xt_live_merge *live_merge)
{
	return live_merge->scene;
}

void xt_live_merge_add_run(struct xt_live_merge *live_merge, const struct xt_live_reader_node *node)
{
	struct xt_node_source source = { .domain = node->domain, .to_tsc = XT_STREAM_ENDED };
	struct xt_error err;

	struct xt_live_run **place =
		live_merge->oom ? NULL
				: xt_array_grow(&live_merge->runs, live_merge->run_count,
						sizeof(struct xt_live_run *));
	live_merge->oom = !place;
	if (!place)
		return;
	live_merge->run_count++;
	if (xt_scene_add_node(live_merge->scene, node, &source, &err)) {
		xt_error_prefix(&err, "a node's events are recorded, but not followed live");
		live_merge->options.notes.deliver(live_merge->options.notes.context, &err);
		return;
	}

	source.started_tsc = live_merge->reached_tsc ?: live_merge->options.given->first_tsc;
	source.clock_map = xt_clock_map_create(node->clock_khz, live_merge->options.given->cpu_khz);
	*place = source.clock_map ? calloc(1, sizeof(**place)) : NULL;
	live_merge->oom = !*place;
	if (*place)
		**place = (struct xt_live_run){ &live_merge->shared, source };
	else
		xt_clock_map_destroy(source.clock_map);
}

static struct xt_live_run *find_run(const struct xt_live_merge *live_merge, int run)
{
	return run >= 0 && (size_t)run < live_merge->run_count ? live_merge->runs[run] : NULL;
}

void xt_live_merge_add_classes(struct xt_live_merge *live_merge, int run, struct xt_span events_xml)
{
	struct xt_error err;

	if (!find_run(live_merge, run) ||
	    xt_scene_add_classes(live_merge->scene, events_xml, &live_merge->runs[run]->source,
				 &err) == 0)
		return;
	xt_error_prefix(&err, "a program's events are recorded, but not followed live");
	live_merge->options.notes.deliver(live_merge->options.notes.context, &err);
}

void xt_live_merge_add_anchor(struct xt_live_merge *live_merge, int run,
			      const struct xt_anchor *anchor)
{
	if (find_run(live_merge, run) && xt_live_run_add_anchor(live_merge->runs[run], anchor))
		live_merge->oom = true;
}

void xt_live_merge_add_packet(struct xt_live_merge *live_merge, int run, struct xt_span packet)
{
	if (find_run(live_merge, run) && xt_live_run_add_packet(live_merge->runs[run], packet))
		live_merge->oom = true;
}

void xt_live_merge_set_watermark(struct xt_live_merge *live_merge, int run, uint64_t node_time)
{
	if (find_run(live_merge, run))
		live_merge->runs[run]->watermark_time =
			xt_max(live_merge->runs[run]->watermark_time, node_time);
}

void xt_live_merge_end_run(struct xt_live_merge *live_merge, int run)
{
	if (find_run(live_merge, run))
		live_merge->runs[run]->has_ended = true;
}

void xt_live_merge_add_window(void *context, uint32_t cpu, const uint32_t *records, size_t len)
{
	xt_live_source_add(((struct xt_live_merge *)context)->shared.live_source, cpu, records,
			   len);
}

/* Up to when we go on, with a source that is complete up to @tsc. */
static uint64_t wait_for(const struct xt_live_merge *live_merge, uint64_t tsc, uint64_t now_tsc,
			 uint64_t timeout_ns)
{
	return xt_max(tsc, now_tsc - xt_min(now_tsc, to_cycles(live_merge, timeout_ns)));
}

/* The tracker must know from when all CPUs were traced, which is by the first watermark. */
static void begin_tracking(struct xt_live_merge *live_merge)
{
	struct xt_coverage coverage = { live_merge->xen_tsc, XT_STREAM_ENDED, live_merge->xen_tsc };

	if (live_merge->tracker || !live_merge->xen_tsc || !live_merge->options.given->wait_ns)
		return;
	live_merge->tracker = xt_tracker_create(&coverage, on_interval, live_merge);
	live_merge->oom |= !live_merge->tracker;
}

static int run_until(struct xt_live_merge *live_merge, uint64_t tsc)
{
	begin_tracking(live_merge);
	live_merge->oom |= xt_scene_prepare(live_merge->scene) ||
			   xt_live_source_run(live_merge->shared.live_source, tsc) ||
			   xt_scene_oom(live_merge->scene);
	live_merge->reached_tsc = xt_max(live_merge->reached_tsc, tsc);
	/* Beyond Xen's watermark a wait may have ended. */
	if (live_merge->tracker)
		xt_tracker_advance(live_merge->tracker,
				   xt_min(live_merge->reached_tsc, live_merge->xen_tsc));
	flush_lines(live_merge);
	return live_merge->oom ? -ENOMEM : 0;
}

int xt_live_merge_advance(struct xt_live_merge *live_merge, uint64_t now_tsc, uint64_t xen_tsc)
{
	uint64_t tsc = xt_min(now_tsc, xen_tsc ?: wait_for(live_merge, 0, now_tsc, XEN_TIMEOUT_NS));

	if (xen_tsc != XT_STREAM_ENDED)
		live_merge->xen_tsc = xen_tsc;
	for (size_t i = 0; i < live_merge->run_count; i++) {
		struct xt_live_run *run = live_merge->runs[i];

		if (!run)
			continue;
		run->source.to_tsc = now_tsc + to_cycles(live_merge, FURTHEST_AHEAD_NS);
		tsc = xt_min(tsc, wait_for(live_merge, xt_live_run_watermark(run), now_tsc,
					   NODE_TIMEOUT_NS));
	}
	return run_until(live_merge, tsc);
}

static void explain(const struct xt_live_merge *live_merge)
{
	const struct xt_notes *notes = &live_merge->options.notes;
	uint64_t unshown = 0;

	for (size_t i = 0; i < live_merge->run_count; i++)
		unshown += live_merge->runs[i] ? xt_live_run_count_unshown(live_merge->runs[i]) : 0;
	if (live_merge->late_events && live_merge->options.given->prints)
		xt_note(notes, "live-late",
			"%s %s from nodes after later ones, and out of order; `xentrail dump` has all in order",
			xt_format_count(live_merge->late_events).text,
			live_merge->late_events == 1 ? "event came" : "events came");
	if (unshown)
		xt_note(notes, "live-skipped",
			"%s of the nodes' events came too fast or could not be placed in time, and were neither printed nor matched",
			xt_format_count(unshown).text);
	if (live_merge->lost_records || live_merge->gaps)
		xt_note(notes, "live-lost",
			"%s%s of Xen's records were lost before they could be printed or matched; choose fewer with -e",
			live_merge->gaps ? "at least " : "",
			xt_format_count(live_merge->lost_records).text);
}

int xt_live_merge_finish(struct xt_live_merge *live_merge)
{
	int result = run_until(live_merge, XT_STREAM_ENDED);

	explain(live_merge);
	return result;
}

bool xt_live_merge_take_trigger(struct xt_live_merge *live_merge, struct xt_trigger *trigger)
{
	*trigger = live_merge->trigger;
	live_merge->trigger.count = 0;
	return trigger->count;
}
