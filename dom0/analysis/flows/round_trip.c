#include "dom0/analysis/flows/round_trip.h"

#include "dom0/analysis/flows/peers.h"
#include "formats/base/units.h"

/* A leg in which @whose process had the request. It is left out if it takes no time. */
static void add_stay(struct xt_round_trip *trip, enum xt_leg_kind kind,
		     const struct xt_sock_event *whose, uint64_t from, uint64_t to)
{
	if (from == to)
		return;

	struct xt_leg *leg = &trip->legs[trip->leg_count++];
	leg->kind = kind;
	leg->message = xt_stay_as_message(whose, from, to);
}

static void add_message(struct xt_round_trip *trip, enum xt_leg_kind kind,
			const struct xt_message *message)
{
	struct xt_leg *leg = &trip->legs[trip->leg_count++];

	leg->kind = kind;
	leg->message = *message;
}

/* The first or the last message of an event. Its send does not exist if there is none. */
static int find_message(struct xt_link_table *links, struct xt_sock_event_id id, bool wants_last,
			struct xt_message *message, struct xt_error *err)
{
	const struct xt_sock_event *best = NULL;
	struct xt_sock_event own;
	struct xt_peers peers;

	*message = (struct xt_message){ 0 };
	if (xt_sock_event_fetch(xt_link_table_borrow_cursor(links), id, &own, NULL, err) ||
	    xt_peers_find(&peers, &own, &(struct xt_event_name){ 0 }, links, err))
		return -EIO;
	for (size_t i = 0; i < peers.count; i++) {
		const struct xt_sock_event *other = xt_peers_borrow(&peers, i);

		if (peers.list[i].is_rival || xt_sock_event_peeks(other) ||
		    (best && (xt_sock_event_compare(other, best) > 0) != wants_last))
			continue;
		best = other;
		*message = peers.list[i].message;
	}
	return 0;
}

static bool is_answered_by(const struct xt_message *there, const struct xt_message *back)
{
	return there->send.exists && back->send.exists && there->receive.run == back->send.run &&
	       there->receive.time <= back->send.began;
}

/* Without the server, all that is known is when the end of the reply reached the socket. */
static void cut_at_arrival(struct xt_round_trip *trip, uint32_t khz)
{
	const struct xt_sock_event *last = &trip->request->last;
	const struct xt_request_timing *timing = &trip->request->timing;
	uint64_t arrived =
		last->time - xt_min(xt_ns_to_cycles(last->waits.last_arrived, khz), timing->cycles);

	add_stay(trip, XT_LEG_AWAY, last, timing->start_time, arrived);
	add_stay(trip, XT_LEG_UNREAD, last, arrived, last->time);
}

static int cut_at_client(struct xt_round_trip *trip, struct xt_link_table *links,
			 struct xt_error *err)
{
	const struct xt_request_timing *timing = &trip->request->timing;
	struct xt_message there;
	struct xt_message first_back;
	struct xt_message back;

	if (find_message(links, timing->request.last, true, &there, err) ||
	    find_message(links, timing->reply.first, false, &first_back, err) ||
	    find_message(links, timing->reply.last, true, &back, err))
		return -EIO;
	/* A server may begin its reply before it has read all of the request. */
	if (!is_answered_by(&there, &first_back) &&
	    find_message(links, timing->request.first, false, &there, err))
		return -EIO;
	if (!is_answered_by(&there, &back)) {
		cut_at_arrival(trip, xt_link_table_borrow_cursor(links)->trace->cpu_khz);
		return 0;
	}
	if (!is_answered_by(&there, &first_back) || first_back.send.began > back.send.began)
		first_back = back;
	add_stay(trip, XT_LEG_SENDING, &there.send, timing->start_time, there.send.began);
	add_message(trip, XT_LEG_REQUEST, &there);
	add_stay(trip, XT_LEG_SERVER, &first_back.send, there.receive.time, first_back.send.began);
	add_stay(trip, XT_LEG_REPLYING, &back.send, first_back.send.began, back.send.began);
	add_message(trip, XT_LEG_REPLY, &back);
	return 0;
}

static int cut_at_server(struct xt_round_trip *trip, struct xt_cursor *cursor, struct xt_error *err)
{
	const struct xt_ranked_request *request = trip->request;
	const struct xt_request_timing *timing = &request->timing;
	uint64_t read = timing->request.last.time;
	struct xt_sock_event send;

	if (xt_sock_event_fetch(cursor, timing->reply.first, &send, NULL, err))
		return -EIO;
	add_stay(trip, XT_LEG_UNREAD, &request->first, timing->start_time, request->first.time);
	add_stay(trip, XT_LEG_SENDING, &request->first, request->first.time, read);
	add_stay(trip, XT_LEG_SERVER, &send, read, xt_max(send.began, read));
	add_stay(trip, XT_LEG_REPLYING, &send, xt_max(send.began, read), request->last.time);
	return 0;
}

static bool is_sent_by_process(const void *context, const struct xt_sock_event *sock)
{
	const struct xt_sock_event *server = context;

	return sock->run == server->run && sock->pid == server->pid && !sock->is_receive &&
	       xt_sock_event_is_client(sock);
}

static int trace_leg(struct xt_round_trip *trip, struct xt_leg *leg, struct xt_cursor *cursor,
		     struct xt_error *err)
{
	const struct xt_link link = xt_message_borrow_link(&leg->message);

	if (xt_leg_is_message(leg))
		return xt_path_trace(cursor->trace, cursor->schemas, &link, &leg->path, err);
	if (leg->kind == XT_LEG_AWAY || xt_link_latency(&link) < 0) {
		leg->path.parts[leg->path.part_count++] =
			(struct xt_part){ XT_PART_UNACCOUNTED, XT_SIDE_NONE, link.send->began,
					  link.receive->time, xt_link_latency(&link) };
		return 0;
	}
	if (xt_stay_trace(cursor, &link, &leg->path, err))
		return -EIO;
	if (leg->kind != XT_LEG_SERVER)
		return 0;
	trip->onward = (struct xt_requests){ 1, is_sent_by_process, link.send };
	return xt_requests_gather(&trip->onward, cursor,
				  (struct xt_range){ link.send->began, link.receive->time }, err);
}

int xt_round_trip_trace(struct xt_round_trip *trip, const struct xt_ranked_request *request,
			struct xt_link_table *links, struct xt_error *err)
{
	struct xt_cursor *cursor = xt_link_table_borrow_cursor(links);

	trip->request = request;
	if (request->timing.is_at_server ? cut_at_server(trip, cursor, err)
					 : cut_at_client(trip, links, err))
		return -EIO;
	XT_EACH (leg, trip->legs, trip->leg_count) {
		if (trace_leg(trip, leg, cursor, err))
			return -EIO;
	}
	return 0;
}

void xt_round_trip_release(struct xt_round_trip *trip)
{
	XT_EACH (leg, trip->legs, trip->leg_count)
		xt_path_release(&leg->path);
	xt_requests_release(&trip->onward);
}
