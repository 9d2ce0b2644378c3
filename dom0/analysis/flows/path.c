#include "dom0/analysis/flows/path.h"

#include <stdlib.h>

#include "dom0/analysis/flows/path_walk.h"
#include "dom0/analysis/flows/selector.h"
#include "formats/base/units.h"

/* The receive's waits, as times. One that is not known is 0. */
struct moments {
	uint64_t arrived;
	uint64_t surely_arrived; /* it differs for a message in the middle of a receive */
	uint64_t woken;
	uint64_t resumed;
};

static uint64_t convert_wait(const struct xt_walk *walk, uint64_t ns)
{
	uint64_t time = walk->link->receive->time;
	uint64_t cycles = xt_ns_to_cycles(ns, walk->khz);

	/* A wait that began before the trace is still known, so it must not become 0. */
	return ns ? time - xt_min(cycles, time - !!time) : 0;
}

static struct moments convert_waits(const struct xt_walk *walk)
{
	const struct xt_link *link = walk->link;
	const struct xt_socket_waits *waits = &link->receive->waits;
	bool has_first_byte = (int32_t)(link->send->first - link->receive->first) <= 0;
	uint64_t first = convert_wait(walk, waits->first_arrived);
	uint64_t last = convert_wait(walk, waits->last_arrived);
	uint64_t arrived = has_first_byte || first == last ? first : 0;

	if (link->has_last_byte && last)
		arrived = last;
	return (struct moments){ arrived, arrived ?: last, convert_wait(walk, waits->woken),
				 convert_wait(walk, waits->resumed) };
}

/* From the receive back to @floor, since when the message has surely been in the socket. */
static void follow_program(struct xt_walk *walk, const struct moments *moments, uint64_t floor)
{
	const struct xt_sock_event *receive = walk->link->receive;
	const struct xt_lane *lane = xt_sched_find_lane(walk->sched, xt_sock_event_vcpu(receive));
	uint64_t woken = xt_max(moments->woken, floor);
	uint64_t resumed = xt_max(moments->resumed, woken);
	struct xt_charge charge = { XT_PART_RETURN, XT_SIDE_RECEIVER };

	xt_walk_follow(walk, lane, xt_max(receive->began, resumed), charge);
	charge.kind = XT_PART_BUSY;
	xt_walk_follow(walk, lane, resumed, charge);
	charge.kind = XT_PART_SCHEDULING;
	xt_walk_follow(walk, lane, woken, charge);

	/* A call that had begun was waiting for more, or for the kernel to wake it. */
	charge.kind = XT_PART_KERNEL;
	xt_walk_follow(walk, lane, xt_max(receive->began, floor), charge);
	charge.kind = XT_PART_ASLEEP;
	xt_walk_approach(walk, lane, floor, charge);
}

static void walk_back(struct xt_walk *walk)
{
	const struct xt_sock_event *send = walk->link->send;
	const struct xt_sock_event *receive = walk->link->receive;
	struct moments moments = convert_waits(walk);
	uint64_t floor = send->host == receive->host ? send->began : 0;
	uint64_t arrived = moments.surely_arrived;

	if (!arrived) {
		/* Assume that it had arrived when the call began or woke, if it was sent by then.
		 */
		arrived = xt_max(receive->began, moments.woken);
		arrived = arrived > xt_max(floor, moments.woken ? 0 : send->time) ? arrived
										  : receive->time;
	}
	walk->path->lacks_arrival = !moments.arrived;
	walk->path->lacks_waking = receive->began < arrived && (!moments.woken || !moments.resumed);
	follow_program(walk, &moments, xt_max(arrived, floor));
	xt_walk_transit(walk, moments.arrived);
}

static int compare_holders(const void *a, const void *b)
{
	const struct xt_cpu_holder *one = a;
	const struct xt_cpu_holder *other = b;

	if (one->cycles != other->cycles)
		return one->cycles < other->cycles ? 1 : -1;
	return (one->id > other->id) - (one->id < other->id);
}

static void put_in_order(struct xt_message_path *path)
{
	for (size_t i = 0; i < path->part_count / 2; i++) {
		struct xt_part late = path->parts[i];

		path->parts[i] = path->parts[path->part_count - 1 - i];
		path->parts[path->part_count - 1 - i] = late;
	}
	XT_EACH (part, path->parts, path->part_count) {
		XT_SORT(part->holders, part->holder_count, compare_holders);
	}
}

/* @go_back charges the time. */
static int trace_path(const struct xt_trace *trace, const struct xt_schema_registry *schemas,
		      const struct xt_link *link, void (*go_back)(struct xt_walk *),
		      struct xt_message_path *path, struct xt_error *err)
{
	struct xt_sched_context sched = { 0 };
	struct xt_walk walk = { link, &sched, trace->cpu_khz, path, link->receive->time };

	if (!trace->cpu_khz)
		return XT_FAIL(err, EINVAL, "no-clock",
			       "a path needs the clock rate, which is not known; give --cpu-hz");

	int result = xt_sched_context_gather(trace, schemas, link, &sched, err);
	if (result == 0) {
		if (link->send->host != link->receive->host || xt_link_latency(link) > 0)
			go_back(&walk);
		/* Something is left only if the receive seems to come before its send. */
		xt_walk_step(&walk, link->send->began, (struct xt_charge){ XT_PART_UNACCOUNTED },
			     NULL);
		put_in_order(path);
		path->spans_loss = sched.spans_loss;
		path->is_past_limit = sched.is_past_limit;
		path->lacks_threads = !sched.has_switches;
	}
	xt_sched_context_release(&sched);
	return walk.oom ? XT_FAIL_MEMORY(err) : result;
}

int xt_path_trace(const struct xt_trace *trace, const struct xt_schema_registry *schemas,
		  const struct xt_link *link, struct xt_message_path *path, struct xt_error *err)
{
	return trace_path(trace, schemas, link, walk_back, path, err);
}

void xt_path_release(struct xt_message_path *path)
{
	for (size_t i = 0; i < path->part_count; i++)
		free(path->parts[i].holders);
}

const struct xt_part *xt_path_find_largest(const struct xt_message_path *path,
					   const struct xt_part *other)
{
	const struct xt_part *largest = NULL;

	XT_EACH (part, path->parts, path->part_count) {
		if (part != other && (!largest || part->cycles > largest->cycles))
			largest = part;
	}
	return largest;
}

/* A gap counts too, since the thread's true last call may have been lost in it. */
static bool may_be_last_call(const struct xt_sock_event *send, const struct xt_actor *actor)
{
	return actor->kind == XT_ACTOR_NONE ||
	       (actor->kind != XT_ACTOR_OTHER && actor->tid == send->tid);
}

static void follow_sender(struct xt_walk *walk)
{
	uint64_t floor = walk->link->send->time;
	const struct xt_lane *lane =
		xt_sched_find_lane(walk->sched, xt_sock_event_vcpu(walk->link->receive));

	while (walk->now > floor) {
		struct xt_sched_interval interval = xt_lane_look_back(lane, walk->now);
		struct xt_charge charge = { XT_PART_UNACCOUNTED, XT_SIDE_SENDER };

		if (interval.state == XTP_BLOCKED)
			charge.kind = XT_PART_ASLEEP;
		if (interval.state == XTP_RUNNING)
			charge.kind = XT_PART_BUSY;
		xt_walk_follow(walk, lane, xt_max(interval.from, floor), charge);
	}
}

struct xt_message xt_stay_as_message(const struct xt_sock_event *whose, uint64_t from, uint64_t to)
{
	struct xt_message stay = { *whose, *whose };

	stay.send.began = stay.send.time = from;
	stay.receive.began = stay.receive.time = to;
	stay.receive.waits = (struct xt_socket_waits){ 0 };
	return stay;
}

int xt_stay_trace(const struct xt_cursor *cursor, const struct xt_link *stay,
		  struct xt_message_path *path, struct xt_error *err)
{
	return trace_path(cursor->trace, cursor->schemas, stay, follow_sender, path, err);
}

int xt_lead_up_trace(struct xt_link_table *links, const struct xt_sock_event *send,
		     struct xt_lead_up *lead_up, struct xt_error *err)
{
	const struct xt_cursor *cursor = xt_link_table_borrow_cursor(links);
	struct xt_sock_event last;

	if (xt_find_neighbour(links, send, true, may_be_last_call, &last, err))
		return -EIO;
	if (!last.is_receive || last.time >= send->began)
		return 0;
	lead_up->receive = last;
	lead_up->cycles = send->began - last.time;

	const struct xt_message stay = xt_stay_as_message(send, last.time, send->began);
	const struct xt_link link = xt_message_borrow_link(&stay);
	return xt_stay_trace(cursor, &link, &lead_up->path, err);
}
