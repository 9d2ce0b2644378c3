#include "dom0/session/agents/agent_clock.h"

#include "formats/base/clock.h"
#include "formats/base/random.h"

#define ANCHOR_INTERVAL_NS XT_NS_PER_S
/* With a shared counter, anchors only confirm that it is still shared and that the node is up. */
#define CHECK_INTERVAL_NS (5 * XT_NS_PER_S)
/* Xen traces every guest's exits during a round of marks, so those are rare. */
#define MARK_INTERVAL_NS (10 * XT_NS_PER_S)

enum {
	TRIPS_AT_AN_END = 24,
	TRIPS_BETWEEN = 6,
	/* For a flight recorder's snapshots. The file has them all. */
	ANCHORS_KEPT = 1024,
};

static void thin_older_half(struct xt_node_metadata *metadata)
{
	size_t kept = 0;

	for (size_t i = 0; i < metadata->anchor_count; i++) {
		if (i % 2 == 0 || i >= metadata->anchor_count / 2)
			metadata->anchors[kept++] = metadata->anchors[i];
	}
	metadata->anchor_count = kept;
}

static void add_anchor(struct xt_agent_conn *run, const struct xt_anchor *anchor)
{
	const struct xt_agent_conn_listener *listener = &run->plan->listener;
	struct xt_node_metadata *metadata = &run->node_metadata;
	struct xt_error err;

	if (metadata->anchor_count == ANCHORS_KEPT)
		thin_older_half(metadata);
	if (!XT_APPEND(metadata->anchors, metadata->anchor_count, *anchor)) {
		(void)XT_FAIL_MEMORY(&err);
		xt_agent_conn_fail_at_home(run, &err);
		return;
	}
	if (run->stage != XT_STAGE_RUNNING)
		xt_agent_conn_log(
			run, "its clock is aligned to within %s, by %s",
			xt_format_cycles(anchor->bound_cycles, run->plan->recording->cpu_khz).text,
			xt_anchor_methods[anchor->method]);
	if (run->is_announced && listener->anchored)
		listener->anchored(listener->context, run, anchor);
	if (run->node_dir.recording && xt_node_dir_add_anchor(&run->node_dir, anchor, &err))
		xt_agent_conn_fail_at_home(run, &err);
}

void xt_agent_clock_begin_anchor(struct xt_agent_conn *run, bool is_at_an_end)
{
	run->anchoring.trips_left =
		is_at_an_end && !run->anchoring.may_share_counter ? TRIPS_AT_AN_END : TRIPS_BETWEEN;
	if (is_at_an_end && run->marks_due_ns != UINT64_MAX)
		run->marks_due_ns = 0;
}

bool xt_agent_clock_is_anchoring(const struct xt_agent_conn *run)
{
	return run->anchoring.trips_left || run->marking != XT_CPUID_MARKS_IDLE;
}

uint64_t xt_agent_clock_step(struct xt_agent_conn *run)
{
	const struct xt_host_clock *clock = &run->plan->clock;
	bool is_resting = run->stage == XT_STAGE_RUNNING && !xt_agent_clock_is_anchoring(run);

	if (is_resting && xt_monotonic_ns() < run->anchor_due_ns)
		return run->anchor_due_ns;
	if (is_resting)
		xt_agent_clock_begin_anchor(run, false);
	if (run->stage < XT_STAGE_PULLING && run->marking == XT_CPUID_MARKS_IDLE &&
	    run->anchoring.trips_left && !run->anchoring.sent_tsc) {
		run->anchoring.sent_ns = xt_monotonic_ns();
		run->anchoring.sent_tsc = xt_host_clock_read(clock) - xt_host_clock_bound(clock);
		xt_channel_send_item(&run->channel, XT_WIRE_PING, NULL);
	}
	return UINT64_MAX;
}

/* Returns true, with the burst's @anchor, after its last trip. */
static bool end_trip(struct xt_anchoring *anchoring, const struct xt_host_clock *clock,
		     uint64_t node_time, struct xt_anchor *anchor)
{
	uint64_t sent_tsc = anchoring->sent_tsc;
	uint64_t now_tsc = xt_max(xt_host_clock_read(clock) + xt_host_clock_bound(clock), sent_tsc);
	uint64_t half = (now_tsc - sent_tsc + 1) / 2;

	anchoring->sent_tsc = 0;
	anchoring->may_share_counter &= node_time >= sent_tsc && node_time <= now_tsc;
	if (!anchoring->has_best || half < anchoring->best.bound_cycles)
		anchoring->best = (struct xt_anchor){ node_time, sent_tsc + half, half,
						      XT_ANCHOR_ROUND_TRIP };
	anchoring->has_best = --anchoring->trips_left;
	if (anchoring->trips_left)
		return false;
	*anchor = anchoring->may_share_counter
			  ? (struct xt_anchor){ node_time, node_time, 0, XT_ANCHOR_SAME_COUNTER }
			  : anchoring->best;
	return true;
}

int xt_agent_clock_on_pong(struct xt_agent_conn *run, const struct xt_kv *item,
			   struct xt_error *err)
{
	struct xt_anchor anchor;
	uint64_t time = 0;

	if (!run->anchoring.sent_tsc || !xt_wire_get_time(item, "time", &time))
		return XT_MISBEHAVED(err, "it sent a time that nobody asked for");
	if (!end_trip(&run->anchoring, &run->plan->clock, time, &anchor) ||
	    run->stage == XT_STAGE_LEAVING)
		return 0;

	uint64_t now_ns = xt_monotonic_ns();
	run->anchor_due_ns =
		now_ns +
		(anchor.method == XT_ANCHOR_SAME_COUNTER ? CHECK_INTERVAL_NS : ANCHOR_INTERVAL_NS);
	if (now_ns >= run->marks_due_ns)
		run->marking = XT_CPUID_MARKS_WANTED;
	else
		add_anchor(run, &anchor);
	return 0;
}

void xt_agent_clock_ask_for_marks(struct xt_agent_conn *run)
{
	struct xt_kv item = { 0 };
	uint32_t drawn = xt_random_word();

	run->marks = (struct xt_cpuid_marks){ XT_WIRE_MARK_LEAVES | (drawn * XT_WIRE_MAX_MARKS &
								     XT_WIRE_MARK_LEAF_MASK) };
	xt_kv_add_number(&item, "leaf", run->marks.first_leaf);
	xt_kv_add_number(&item, "count", XT_CPUID_MARKS);
	xt_channel_send_item(&run->channel, XT_WIRE_MARK, &item);
	run->marking = XT_CPUID_MARKS_ASKED;
	run->marks_owed++;
}

int xt_agent_clock_on_marks(struct xt_agent_conn *run, const struct xt_kv *item,
			    struct xt_error *err)
{
	if (!run->marks_owed)
		return XT_MISBEHAVED(err, "it sent marks that nobody asked for");
	/* A paused guest answers rounds that are long over. */
	if (--run->marks_owed || run->marking != XT_CPUID_MARKS_ASKED)
		return 0;
	run->marking = XT_CPUID_MARKS_MADE;
	if (!xt_cpuid_marks_take_times(&run->marks, xt_kv_borrow_text(item, "times") ?: ""))
		return XT_MISBEHAVED(err, "it sent too few marks");
	return 0;
}

void xt_agent_clock_end_marks(struct xt_agent_conn *run)
{
	const struct xt_anchor *by_trips = &run->anchoring.best;
	struct xt_anchor by_marks;
	bool has_marks = run->marking == XT_CPUID_MARKS_MADE &&
			 xt_cpuid_marks_make_anchor(&run->marks, run->facts.clock_khz,
						    run->plan->recording->cpu_khz, &by_marks);

	run->marking = XT_CPUID_MARKS_IDLE;
	run->marks_due_ns = xt_monotonic_ns() + MARK_INTERVAL_NS;
	add_anchor(run, has_marks && by_marks.bound_cycles < by_trips->bound_cycles ? &by_marks
										    : by_trips);
}
