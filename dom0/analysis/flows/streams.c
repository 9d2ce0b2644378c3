/*
 * Matching streams, by ranges of bytes
 *
 * Either end may come first: a receive can return before its send does. So each direction of a
 * connection has a queue of sends and one of receives, by position, and a new event takes what it
 * overlaps from the other's. A peek takes nothing away, and waits in a third queue.
 */
#include <assert.h>
#include <stdlib.h>

#include "dom0/analysis/flows/matching.h"
#include "dom0/analysis/flows/routes.h"

enum {
	MAX_HELD = 1 << 17,
	/* By how many places an event may be out of order. It bounds the work that one can cause.
	 */
	MAX_DISORDER = 64,
	MAX_PEEKS = 64,		/* that wait, in one stream */
	MAX_PEEKED_SENDS = 256, /* by one peek */
};

TAILQ_HEAD(queue, held);

struct held {
	TAILQ_ENTRY(held) in_queue;
	TAILQ_ENTRY(held) by_age;
	struct stream *stream;
	uint64_t position;
	uint32_t open_bytes;
	uint64_t other_from_time; /* its peer, if there was one, was no earlier */
	struct xt_sock_event sock;
};

struct side {
	struct queue queue;
	bool is_seen;
	uint16_t run;
	uint16_t local_port;
	uint16_t remote_port;
	uint64_t socket;
	uint64_t peer;
	uint64_t lowest; /* of the positions that it has had */
	uint64_t beyond;
};

struct stream {
	struct xt_route route;
	struct side sides[2]; /* by is_receive */
	struct queue peeks;
	uint32_t peek_count;
	uint64_t linked_send_time; /* of the last send that found a link */
};

struct xt_streams {
	struct xt_matching *matching;
	struct xt_route_table routes;
	struct queue by_age;
	size_t held_count;
};

struct xt_streams *xt_streams_create(struct xt_matching *matching)
{
	struct xt_streams *streams = calloc(1, sizeof(*streams));

	if (!streams)
		return NULL;
	TAILQ_INIT(&streams->routes.by_use);
	streams->matching = matching;
	TAILQ_INIT(&streams->by_age);
	return streams;
}

static uint64_t find_beyond(const struct held *held)
{
	return held->position + held->sock.bytes;
}

static void drop(struct xt_streams *streams, struct held *held)
{
	struct stream *stream = held->stream;
	bool peeks = xt_sock_event_peeks(&held->sock);
	struct queue *queue = peeks ? &stream->peeks : &stream->sides[held->sock.is_receive].queue;

	TAILQ_REMOVE(queue, held, in_queue);
	TAILQ_REMOVE(&streams->by_age, held, by_age);
	stream->peek_count -= peeks;
	streams->held_count--;
	free(held);
}

static enum xt_unlinked find_reason(const struct xt_streams *streams, const struct held *held)
{
	const struct side *other = &held->stream->sides[!held->sock.is_receive];
	const struct xt_run_losses *losses = &streams->matching->losses[other->run];

	if (!other->is_seen)
		return XT_UNLINKED_NOT_RECORDED;
	if (losses->has_any && (losses->open_gaps || losses->last_time >= held->other_from_time))
		return XT_UNLINKED_LOST;
	if (held->sock.is_receive && held->position < other->lowest)
		return XT_UNLINKED_SENT_EARLIER;
	if (!held->sock.is_receive && find_beyond(held) > other->beyond)
		return XT_UNLINKED_NOT_READ;
	return XT_UNLINKED_NOT_RECORDED;
}

static void retire(struct xt_streams *streams, struct held *held, enum xt_unlinked reason)
{
	xt_matching_unlinked(streams->matching, &held->sock, held->open_bytes, reason);
	drop(streams, held);
}

static void give_up(struct xt_streams *streams, struct held *held)
{
	enum xt_unlinked reason = find_reason(streams, held);

	streams->matching->given_up++;
	retire(streams, held, reason == XT_UNLINKED_NOT_READ ? XT_UNLINKED_LIMIT : reason);
}

static void close_stream(struct xt_streams *streams, struct stream *stream, bool is_early)
{
	struct queue *queues[] = { &stream->sides[0].queue, &stream->sides[1].queue,
				   &stream->peeks };

	for (size_t i = 0; i < XT_COUNT(queues); i++) {
		for (struct held *next, *held = TAILQ_FIRST(queues[i]); held; held = next) {
			next = TAILQ_NEXT(held, in_queue);
			if (is_early)
				give_up(streams, held);
			else
				retire(streams, held, find_reason(streams, held));
		}
	}
	xt_route_table_remove(&streams->routes, &stream->route);
}

/* Each end of a TCP connection may have the origin of what it sends one too low. */
static struct xt_route *find_route(struct xt_route_table *routes, const struct xt_sock_event *sock,
				   const struct xt_route_key *own)
{
	struct xt_route *route = xt_route_table_find(routes, own);
	uint32_t step = sock->is_receive ? 1 : UINT32_MAX;

	for (uint32_t slips = 1; !route && sock->protocol == XT_SOCKET_TCP && slips < 4; slips++) {
		const struct xt_route_key near = { own->scope,
						   (uint32_t)(own->from + step * (slips / 2)),
						   (uint32_t)(own->to - step * (slips % 2)) };

		route = xt_route_table_find(routes, &near);
	}
	return route;
}

static struct stream *find_stream(struct xt_streams *streams, const struct xt_sock_event *sock,
				  const struct xt_route_key *key)
{
	struct stream *stream = (struct stream *)find_route(&streams->routes, sock, key);

	if (stream)
		return stream;
	if (streams->routes.map.count == XT_MAX_ROUTES)
		close_stream(streams, (struct stream *)TAILQ_FIRST(&streams->routes.by_use), true);
	stream = (struct stream *)xt_route_table_add(&streams->routes, key, sizeof(*stream));
	if (!stream)
		return NULL;
	TAILQ_INIT(&stream->sides[0].queue);
	TAILQ_INIT(&stream->sides[1].queue);
	TAILQ_INIT(&stream->peeks);
	return stream;
}

/* The two ends count alike, unless the origin that is one too low has wrapped. */
static uint64_t find_position(const struct stream *stream, const struct xt_sock_event *sock,
			      uint64_t origin)
{
	uint64_t agreed = stream->route.key.to;
	int64_t slip = (int32_t)(origin - agreed);

	/* Positions start in the middle of their range, so that no slip or guest's claim wraps one.
	 */
	return ((sock->first - origin + agreed + slip) + ((uint64_t)1 << 61)) % ((uint64_t)1 << 62);
}

static void link_overlap(struct xt_streams *streams, struct held *a, struct held *b)
{
	struct held *send = a->sock.is_receive ? b : a;
	struct held *receive = a->sock.is_receive ? a : b;
	uint64_t from = xt_max(a->position, b->position);
	uint64_t beyond = xt_min(find_beyond(a), find_beyond(b));

	if (from >= beyond)
		return;

	const struct xt_link link = { &send->sock, &receive->sock, beyond - from,
				      beyond == find_beyond(receive) };
	xt_matching_link(streams->matching, &link);
	receive->open_bytes -= xt_min(link.bytes, receive->open_bytes);
	if (xt_sock_event_peeks(&receive->sock))
		return;
	send->open_bytes -= xt_min(link.bytes, send->open_bytes);
	send->stream->linked_send_time = send->sock.time;
}

/* An event that more than MAX_DISORDER later ones have overtaken will never find its peer. */
static void retire_passed(struct xt_streams *streams, struct queue *queue, uint64_t position)
{
	struct held *first = TAILQ_FIRST(queue);
	size_t passed = 0;

	for (struct held *held = first; held && find_beyond(held) <= position;
	     held = TAILQ_NEXT(held, in_queue)) {
		if (++passed <= MAX_DISORDER)
			continue;

		struct held *oldest = first;
		first = TAILQ_NEXT(first, in_queue);
		retire(streams, oldest, find_reason(streams, oldest));
	}
}

static void link_with_other_side(struct xt_streams *streams, struct held *new)
{
	struct queue *queue = &new->stream->sides[!new->sock.is_receive].queue;
	size_t left = xt_sock_event_peeks(&new->sock) ? MAX_PEEKED_SENDS : SIZE_MAX;

	if (left == SIZE_MAX)
		retire_passed(streams, queue, new->position);
	for (struct held *next, *held = TAILQ_FIRST(queue);
	     held && held->position < find_beyond(new); held = next) {
		if (!left--) {
			xt_matching_unlinked(streams->matching, &new->sock, new->open_bytes,
					     XT_UNLINKED_LIMIT);
			new->open_bytes = 0;
			return;
		}
		next = TAILQ_NEXT(held, in_queue);
		link_overlap(streams, new, held);
		if (!held->open_bytes)
			drop(streams, held);
	}
}

static void link_with_peeks(struct xt_streams *streams, struct held *send)
{
	for (struct held *next, *peek = TAILQ_FIRST(&send->stream->peeks); peek; peek = next) {
		next = TAILQ_NEXT(peek, in_queue);
		link_overlap(streams, send, peek);
		if (!peek->open_bytes)
			drop(streams, peek);
	}
}

/* Only numbers that were set by hand, or a lie, give two connections nearly the same origins. */
static bool is_of_another_socket(const struct stream *stream, const struct xt_sock_event *sock)
{
	const struct side *own = &stream->sides[sock->is_receive];
	const struct side *other = &stream->sides[!sock->is_receive];

	if (own->is_seen &&
	    (own->local_port != sock->local_port || own->remote_port != sock->remote_port))
		return true;
	if (sock->protocol != XT_SOCKET_TCP)
		return false;
	if (own->is_seen)
		return own->socket != sock->socket || own->peer != sock->peer;
	return other->is_seen && !(xt_origins_are_near(sock->peer, other->socket) &&
				   xt_origins_are_near(other->peer, sock->socket));
}

/*
 * Find the event that @new goes after in its queue, or NULL for the front. Returns
 * XT_UNLINKED_REASONS if it may join, and else why not.
 */
static enum xt_unlinked admit(const struct held *new, struct held **before)
{
	struct side *side = &new->stream->sides[new->sock.is_receive];
	const struct xt_sock_event *sock = &new->sock;
	size_t steps = 0;

	if (is_of_another_socket(new->stream, sock))
		return XT_UNLINKED_UNPLACED;
	if (xt_sock_event_peeks(sock))
		return XT_UNLINKED_REASONS;
	if (side->is_seen && side->run != sock->run && new->position < side->beyond)
		return XT_UNLINKED_REPEATED;
	for (*before = TAILQ_LAST(&side->queue, queue);
	     *before && find_beyond(*before) > new->position;
	     *before = TAILQ_PREV(*before, queue, in_queue)) {
		if ((*before)->position < find_beyond(new))
			return XT_UNLINKED_REPEATED;
		if (++steps > MAX_DISORDER)
			return XT_UNLINKED_LIMIT;
	}
	return XT_UNLINKED_REASONS;
}

static void widen(struct side *side, const struct held *new)
{
	side->lowest = side->is_seen ? xt_min(side->lowest, new->position) : new->position;
	side->is_seen = true;
	side->run = new->sock.run;
	side->local_port = new->sock.local_port;
	side->remote_port = new->sock.remote_port;
	side->socket = new->sock.socket;
	side->peer = new->sock.peer;
	if (!xt_sock_event_peeks(&new->sock))
		side->beyond = xt_max(side->beyond, find_beyond(new));
}

static void hold(struct xt_streams *streams, const struct held *new, struct held *before)
{
	struct stream *stream = new->stream;
	struct queue *queue = &stream->sides[new->sock.is_receive].queue;
	struct held *held = malloc(sizeof(*held));

	if (!held) {
		streams->matching->oom = true;
		return;
	}
	*held = *new;
	if (xt_sock_event_peeks(&held->sock)) {
		TAILQ_INSERT_TAIL(&stream->peeks, held, in_queue);
		stream->peek_count++;
	} else if (before) {
		TAILQ_INSERT_AFTER(queue, before, held, in_queue);
	} else {
		TAILQ_INSERT_HEAD(queue, held, in_queue);
	}
	TAILQ_INSERT_TAIL(&streams->by_age, held, by_age);
	if (++streams->held_count > MAX_HELD)
		give_up(streams, TAILQ_FIRST(&streams->by_age));
	if (stream->peek_count > MAX_PEEKS)
		give_up(streams, TAILQ_FIRST(&stream->peeks));
}

void xt_streams_add(struct xt_streams *streams, const struct xt_sock_event *sock)
{
	const struct xt_route_key key = xt_sock_event_find_route(sock);
	struct held *before = NULL;

	assert(sock->bytes && !xt_sock_event_is_datagram(sock));

	/* Its two directions could not be told apart. */
	if (sock->protocol == XT_SOCKET_TCP && xt_origins_are_near(key.from, key.to)) {
		xt_matching_unlinked(streams->matching, sock, sock->bytes, XT_UNLINKED_UNPLACED);
		return;
	}

	struct stream *stream = find_stream(streams, sock, &key);
	if (!stream) {
		streams->matching->oom = true;
		return;
	}

	struct held new = { .stream = stream,
			    .position = find_position(stream, sock, key.to),
			    .open_bytes = sock->bytes,
			    .other_from_time =
				    sock->is_receive ? stream->linked_send_time : sock->began,
			    .sock = *sock };
	enum xt_unlinked refusal = admit(&new, &before);
	if (refusal != XT_UNLINKED_REASONS) {
		xt_matching_unlinked(streams->matching, sock, sock->bytes, refusal);
		return;
	}
	widen(&stream->sides[sock->is_receive], &new);
	if (!sock->is_receive)
		link_with_peeks(streams, &new);
	link_with_other_side(streams, &new);
	if (new.open_bytes)
		hold(streams, &new, before);
}

void xt_streams_finish(struct xt_streams *streams)
{
	if (!streams)
		return;
	while (streams->routes.map.count)
		close_stream(streams, (struct stream *)TAILQ_FIRST(&streams->routes.by_use), false);
	xt_hash_map_release(&streams->routes.map);
	free(streams);
}
