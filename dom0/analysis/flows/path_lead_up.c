#include "dom0/analysis/flows/path_lead_up.h"

#include "dom0/analysis/flows/path_walk.h"
#include "dom0/analysis/flows/traffic.h"

struct search {
	const struct xt_sock_event *send;
	struct xt_sock_event last; /* of its thread, before it */
	bool is_over;
};

static void consider(void *context, const struct xt_flow_event *flow_event)
{
	struct search *search = context;
	const struct xt_sock_event *end = flow_event->end;

	search->is_over |= end && end->serial >= search->send->serial;
	if (search->is_over || flow_event->event->node != search->send->run + 1)
		return;
	/* The thread's true last event may have been lost. */
	if (flow_event->event->kind != XT_EVENT_IS_RECORD)
		search->last = (struct xt_sock_event){ 0 };
	else if (end && end->tid == search->send->tid)
		search->last = *end;
}

static void follow_sender(struct xt_walk *walk)
{
	uint64_t floor = walk->link->send->time;
	const struct xt_lane *lane =
		xt_sched_context_find_lane(walk->sched, xt_sock_event_vcpu(walk->link->receive));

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

int xt_lead_up_trace(struct xt_cursor *cursor, const struct xt_sock_event *send,
		     struct xt_lead_up *lead_up, struct xt_error *err)
{
	struct search search = { send };

	if (xt_traffic_replay(cursor,
			      &(struct xt_traffic_listener){ consider, &search, &search.is_over },
			      err))
		return -EIO;
	if (!search.last.is_receive || search.last.time >= send->began)
		return 0;
	lead_up->receive = search.last;
	lead_up->cycles = send->began - search.last.time;

	/* It is walked as if the thread had sent itself a message. */
	struct xt_sock_event from = search.last;
	struct xt_sock_event to = *send;

	from.began = from.time;
	to.time = to.began;
	return xt_path_walk(cursor->trace, cursor->schemas, &(struct xt_link){ &from, &to },
			    follow_sender, &lead_up->path, err);
}
