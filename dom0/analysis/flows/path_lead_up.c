#include "dom0/analysis/flows/path_lead_up.h"

#include "dom0/analysis/flows/path_walk.h"
#include "dom0/analysis/flows/selector.h"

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

	/* It is walked as if the thread had sent itself a message. */
	struct xt_sock_event from = last;
	struct xt_sock_event to = *send;

	from.began = from.time;
	to.time = to.began;
	return xt_path_walk(cursor->trace, cursor->schemas, &(struct xt_link){ &from, &to },
			    follow_sender, &lead_up->path, err);
}
