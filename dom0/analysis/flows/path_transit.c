/*
 * The part of a path that no socket event shows: from the sender, through dom0, to the receiver
 *
 * A vCPU that sleeps has no packet in hand, and one that has run for a while has dealt with those
 * that it had. So each vCPU is followed back only through its run-up, and what no run-up covers is
 * unaccounted for. The marks of a patched Xen fix the moments at which the message changed hands.
 */
#include "dom0/analysis/flows/path_walk.h"

static const struct xt_charge sender_unaccounted = { XT_PART_UNACCOUNTED, XT_SIDE_SENDER, true };

static struct xtp_who find_backend(const struct xt_walk *walk)
{
	const struct xt_sock_event *send = walk->link->send;
	const struct xt_sock_event *receive = walk->link->receive;

	if (send->who.domain == XT_BACKEND_DOMAIN)
		return xt_sock_event_vcpu(send);
	if (receive->who.domain == XT_BACKEND_DOMAIN)
		return xt_sock_event_vcpu(receive);
	return (struct xtp_who){ send->host, XT_BACKEND_DOMAIN, XTP_ALL_VCPUS };
}

/* The vCPU that took the packet need not be the one that later read it. */
static const struct xt_lane *find_receiving_vcpu(const struct xt_walk *walk)
{
	struct xtp_who reader = xt_sock_event_vcpu(walk->link->receive);

	return xt_sched_find_current(walk->sched, reader, walk->now)
		       ?: xt_sched_find_lane(walk->sched, reader);
}

static const struct xt_lane *find_sender(const struct xt_walk *walk)
{
	return xt_sched_find_lane(walk->sched, xt_sock_event_vcpu(walk->link->send));
}

/* When the call was done with the message. It may not have returned until after the arrival. */
static uint64_t find_departure(const struct xt_walk *walk)
{
	const struct xt_sock_event *send = walk->link->send;
	uint64_t time = xt_min(send->time, walk->now);
	struct xt_sched_interval interval;

	if (time < walk->now)
		return time;
	while (time > send->began &&
	       (interval = xt_lane_look_back(find_sender(walk), time)).state != XTP_RUNNING &&
	       interval.state != XTP_UNKNOWN)
		time = xt_max(interval.from, send->began);
	return time;
}

/* The earliest mark that can have given the receiver all of the message, after @floor; or NULL. */
static const struct xt_mark *find_delivery(const struct xt_walk *walk, uint64_t floor)
{
	const struct xt_sched_context *sched = walk->sched;
	uint64_t from = walk->link->send->began;
	const struct xt_mark *taken =
		xt_sched_find_mark(sched, XT_MARK_COPY_FROM_SENDER, from, walk->now);
	const struct xt_mark *found = NULL;
	uint64_t bytes = 0;

	from = taken ? taken->time : from;
	for (size_t i = 0; i < sched->mark_count && sched->marks[i].time <= walk->now; i++) {
		const struct xt_mark *mark = &sched->marks[i];

		if (mark->kind != XT_MARK_COPY_TO_RECEIVER || mark->time < from)
			continue;
		found = mark;
		bytes += mark->bytes;
		if (bytes >= walk->link->bytes && mark->time >= floor)
			break;
	}
	return found
		       ?: xt_sched_find_mark(sched, XT_MARK_RECEIVER_SIGNALLED, xt_max(from, floor),
					     walk->now);
}

/* Follow the receiver back to dom0's delivery. Returns whether a mark says when that was. */
static bool follow_receiver(struct xt_walk *walk, uint64_t departure)
{
	const struct xt_lane *lane = find_receiving_vcpu(walk);
	struct xtp_who backend = find_backend(walk);
	struct xt_run_up run_up = xt_lane_find_run_up(lane, walk->now, walk->link->send->began,
						      xt_walk_timeout(walk));
	/* The packet that woke the vCPU was delivered while it still slept. */
	uint64_t floor = run_up.was_woken ? xt_lane_look_back(lane, run_up.from).from : run_up.from;
	const struct xt_mark *mark = find_delivery(walk, floor);
	uint64_t given;

	if (mark) {
		given = xt_max(mark->time, run_up.from);
	} else {
		uint64_t first =
			xt_sched_find_runs(walk->sched, backend, departure, walk->now).from_time;

		given = xt_max(run_up.from, first);
		/* While both domains ran, either may have had the message. Charge dom0. */
		if (!run_up.was_woken || first > run_up.from)
			given = xt_sched_find_runs(walk->sched, backend, given,
						   xt_max(run_up.absent, given))
					.to_time;
	}
	xt_walk_follow(walk, lane, given,
		       (struct xt_charge){ XT_PART_KERNEL, XT_SIDE_RECEIVER, !mark });
	return mark;
}

/* One of dom0's vCPUs may take the packet, and wake another to pass it on. */
static void follow_backend(struct xt_walk *walk, uint64_t floor, bool is_marked)
{
	struct xt_run_up run_up = { .timeout = is_marked ? UINT64_MAX : xt_walk_timeout(walk) };
	uint64_t before;

	do {
		const struct xt_lane *lane =
			xt_sched_find_current(walk->sched, find_backend(walk), walk->now);

		before = walk->now;
		run_up = xt_lane_find_run_up(lane, before, floor, run_up.timeout);
		xt_walk_follow(walk, lane, run_up.from,
			       (struct xt_charge){ XT_PART_BACKEND, XT_SIDE_BACKEND, !is_marked });
	} while (run_up.was_woken && walk->now < before);
}

/* The sender's first signal. There is none before the copy if dom0 had been told already. */
static const struct xt_mark *find_signal(const struct xt_walk *walk)
{
	uint64_t from = walk->link->send->began;
	const struct xt_mark *taken =
		xt_sched_find_mark(walk->sched, XT_MARK_COPY_FROM_SENDER, from, walk->now);

	return xt_sched_find_mark(walk->sched, XT_MARK_SENDER_SIGNALS, from,
				  taken ? taken->time : walk->now);
}

/* A send is recorded before its bytes leave. They were on their way out if it has run since. */
static void follow_way_out(struct xt_walk *walk, uint64_t departure, bool is_estimated)
{
	const struct xt_lane *lane = find_sender(walk);

	if (xt_lane_find_run_up(lane, walk->now, departure, xt_walk_timeout(walk)).from <=
	    departure)
		xt_walk_follow(walk, lane, departure,
			       (struct xt_charge){ XT_PART_KERNEL, XT_SIDE_SENDER, is_estimated });
}

static void cross_domains(struct xt_walk *walk)
{
	const struct xt_sock_event *send = walk->link->send;
	uint64_t departure = find_departure(walk);
	bool is_end_marked = walk->link->receive->who.domain == XT_BACKEND_DOMAIN ||
			     follow_receiver(walk, departure);
	const struct xt_mark *signal = find_signal(walk);

	if (!signal) {
		departure = xt_min(departure, find_departure(walk));
		follow_backend(walk, departure, false);
		follow_way_out(walk, departure, true);
		xt_walk_approach(walk, find_sender(walk), departure, sender_unaccounted);
		return;
	}
	follow_backend(walk, signal->time, is_end_marked);
	xt_walk_approach(walk, find_sender(walk), xt_max(signal->time, send->time),
			 sender_unaccounted);
	follow_way_out(walk, send->time, false);
	xt_walk_approach(walk, find_sender(walk), send->time,
			 (struct xt_charge){ XT_PART_HELD, XT_SIDE_SENDER });
}

static void stay_within_domain(struct xt_walk *walk)
{
	const struct xt_lane *lane = find_receiving_vcpu(walk);
	uint64_t sent = walk->link->send->time;

	xt_walk_follow(walk, lane,
		       xt_lane_find_run_up(lane, walk->now, sent, xt_walk_timeout(walk)).from,
		       (struct xt_charge){ XT_PART_KERNEL, XT_SIDE_RECEIVER, true });
	xt_walk_approach(walk, lane, sent, sender_unaccounted);
}

void xt_walk_transit(struct xt_walk *walk, bool knows_arrival)
{
	const struct xt_sock_event *send = walk->link->send;
	const struct xt_sock_event *receive = walk->link->receive;
	struct xt_charge between_hosts = { knows_arrival ? XT_PART_NETWORK : XT_PART_UNACCOUNTED };

	if (send->host != receive->host)
		xt_walk_step(walk, send->time, between_hosts, NULL);
	else if (!knows_arrival)
		xt_walk_approach(walk, xt_sched_find_lane(walk->sched, xt_sock_event_vcpu(receive)),
				 send->time,
				 (struct xt_charge){ XT_PART_UNACCOUNTED, XT_SIDE_RECEIVER, true });
	else if (send->who.domain == receive->who.domain)
		stay_within_domain(walk);
	else if (walk->now > send->began)
		cross_domains(walk);
	xt_walk_follow(walk, find_sender(walk), send->began,
		       (struct xt_charge){ XT_PART_CALL, XT_SIDE_SENDER });
}
