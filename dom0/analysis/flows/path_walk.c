#include "dom0/analysis/flows/path_walk.h"

#include "formats/base/units.h"

/* Linux polls a network device for two ticks at a time, which is 8 ms at the usual rate. */
#define TIMEOUT_NS (10 * XT_NS_PER_MS)
/* After a wait, a vCPU works off timers and a backlog, for up to this fraction of the wait. */
#define CATCHING_UP_FRACTION 10

/* Parts are kept latest first. One that the walk meets again now begins earlier, so it goes last.
 */
static struct xt_part *take_part(struct xt_walk *walk, struct xt_charge charge)
{
	struct xt_message_path *path = walk->path;
	struct xt_part part = { charge.kind, charge.side, .last_time = walk->now };
	size_t kept = 0;

	for (size_t i = 0; i < path->part_count; i++) {
		if (path->parts[i].kind == charge.kind && path->parts[i].side == charge.side)
			part = path->parts[i];
		else
			path->parts[kept++] = path->parts[i];
	}
	path->parts[kept] = part;
	path->part_count = kept + 1;
	return &path->parts[kept];
}

static bool add_holder(struct xt_part *part, const struct xt_cpu_holder *holder, uint64_t cycles)
{
	size_t i = 0;

	while (i < part->holder_count && part->holders[i].id != holder->id)
		i++;
	if (i == part->holder_count && !XT_APPEND(part->holders, part->holder_count, *holder))
		return false;
	part->holders[i].cycles += cycles;
	return true;
}

void xt_walk_step(struct xt_walk *walk, uint64_t to, struct xt_charge charge,
		  const struct xt_cpu_holder *holder)
{
	if (to == walk->now)
		return;
	if (charge.kind == XT_PART_UNACCOUNTED)
		charge = (struct xt_charge){ XT_PART_UNACCOUNTED };

	struct xt_part *part = take_part(walk, charge);
	part->first_time = to;
	part->cycles = (int64_t)((uint64_t)part->cycles + walk->now - to);
	part->is_estimated |= charge.is_estimated;
	if (holder && !add_holder(part, holder, walk->now - to))
		walk->oom = true;
	walk->now = to;
}

static bool is_of_receiving_thread(enum xt_part_kind kind)
{
	return kind == XT_PART_SCHEDULING || kind == XT_PART_BUSY || kind == XT_PART_RETURN;
}

/* The vCPU runs, but perhaps another thread. */
static void follow_threads(struct xt_walk *walk, uint64_t to, struct xt_charge charge)
{
	while (walk->now > to) {
		struct xt_thread_turn turn = xt_sched_look_back(walk->sched, walk->now);
		struct xt_charge actual = charge;
		struct xt_cpu_holder holder = { turn.tid };

		if (turn.has_preempted)
			actual.kind = XT_PART_SCHEDULING;
		memcpy(holder.comm, turn.comm, sizeof(holder.comm));

		bool is_named = actual.kind == XT_PART_SCHEDULING && turn.tid &&
				turn.tid != walk->link->receive->tid;
		xt_walk_step(walk, xt_max(turn.from, to), actual, is_named ? &holder : NULL);
	}
}

void xt_walk_follow(struct xt_walk *walk, const struct xt_lane *lane, uint64_t to,
		    struct xt_charge charge)
{
	while (walk->now > to) {
		struct xt_sched_interval interval = xt_lane_look_back(lane, walk->now);
		uint64_t from = xt_max(interval.from, to);
		const struct xt_cpu_holder holder = { interval.holder };
		bool is_held = interval.holder != XTP_NOBODY;
		struct xt_charge actual = charge;

		if (interval.state == XTP_UNKNOWN)
			walk->path->unseen_cycles += walk->now - from;
		if (interval.state == XTP_RUNNABLE)
			actual.kind = XT_PART_CPU_WAIT;
		if (interval.state == XTP_OFFLINE)
			actual.kind = interval.awaits_device_model ? XT_PART_DEVICE_MODEL
				      : is_held			   ? XT_PART_PAUSED
								   : XT_PART_OFFLINE;
		if (is_of_receiving_thread(actual.kind))
			follow_threads(walk, from, actual);
		else
			xt_walk_step(walk, from, actual, is_held ? &holder : NULL);
	}
}

uint64_t xt_walk_timeout(const struct xt_walk *walk)
{
	return xt_ns_to_cycles(TIMEOUT_NS, walk->khz);
}

/* Whether the vCPU was still working off a long wait at @time, and had not slept since. */
static bool was_catching_up(const struct xt_lane *lane, uint64_t time, uint64_t floor,
			    uint64_t *returned)
{
	for (*returned = time; *returned > floor;) {
		struct xt_sched_interval interval = xt_lane_look_back(lane, *returned);
		uint64_t from = xt_max(interval.from, floor);

		if (interval.state == XTP_BLOCKED || interval.state == XTP_UNKNOWN)
			break;
		if (interval.state != XTP_RUNNING &&
		    (*returned - from) / CATCHING_UP_FRACTION >= time - *returned)
			return true;
		*returned = from;
	}
	return false;
}

struct xt_run_up xt_lane_find_run_up(const struct xt_lane *lane, uint64_t time, uint64_t floor,
				     uint64_t timeout)
{
	struct xt_run_up run_up = { time, time, false, timeout };

	while (run_up.from > floor) {
		struct xt_sched_interval interval = xt_lane_look_back(lane, run_up.from);
		uint64_t length = run_up.from - xt_max(interval.from, floor);

		run_up.was_woken = interval.state == XTP_BLOCKED;
		if (interval.state == XTP_BLOCKED || interval.state == XTP_UNKNOWN)
			break;
		if (interval.state != XTP_RUNNING) {
			run_up.absent = run_up.from - length;
		} else if (length < run_up.timeout) {
			run_up.timeout -= length;
		} else {
			run_up.from -= run_up.timeout;
			run_up.timeout = 0;

			uint64_t returned;
			if (!was_catching_up(lane, run_up.from, floor, &returned))
				break;
			length = run_up.from - returned;
		}
		run_up.from -= length;
	}
	return run_up;
}

void xt_walk_approach(struct xt_walk *walk, const struct xt_lane *lane, uint64_t to,
		      struct xt_charge charge)
{
	if (to >= walk->now)
		return;
	xt_walk_follow(walk, lane,
		       xt_lane_find_run_up(lane, walk->now, to, xt_walk_timeout(walk)).from,
		       charge);
	while (walk->now > to) {
		struct xt_sched_interval interval = xt_lane_look_back(lane, walk->now);
		uint64_t from = xt_max(interval.from, to);

		if (interval.state == XTP_UNKNOWN)
			walk->path->unseen_cycles += walk->now - from;
		xt_walk_step(walk, from, charge, NULL);
	}
}
