#include "dom0/analysis/flows/requests.h"

#include "dom0/analysis/flows/routes.h"
#include "formats/base/units.h"

enum {
	/* How many sockets that await a reply are passed over, to evict one that does not. */
	MAX_SPARED = 16,
	FIRST_UNPRIVILEGED_PORT = 1024,
	FIRST_EPHEMERAL_PORT = 32768,
};

struct run_state {
	uint64_t last_time;
	uint64_t gap_edges; /* beginnings and ends, so far */
	uint32_t open_gaps;
};

/* One socket; for datagrams, one socket and one peer. Arrays are by is_receive. */
struct endpoint {
	struct xt_route route;
	struct xt_request_timing current; /* there is none while its request has no event */
	uint64_t peer;
	uint64_t gap_edges; /* of its run, at its last event */
	uint64_t backlog;   /* by how many its requests' events outnumber its replies' */
	uint32_t next[2];   /* the positions in its streams */
	uint32_t request_position;
	uint16_t run;
	uint8_t protocol;
	bool has_moved[2];
	bool is_server;
	bool is_role_guessed;
	bool is_one_way; /* it has sent for long, and has never had an answer */
	bool is_chosen;
	bool is_timed_by_client;
};

struct xt_request_pairing {
	struct xt_cursor *cursor;
	struct xt_route_table endpoints;
	struct run_state *runs;
	uint64_t pause_cycles; /* calls that are further apart may not belong together */
};

static bool is_stream(const struct endpoint *end)
{
	return end->protocol == XT_SOCKET_TCP || end->protocol == XT_SOCKET_UNIX_STREAM;
}

/* The two ends of a TCP stream agree only on the low 32 bits of a position. */
static bool precedes(uint32_t position, uint32_t other)
{
	return (int32_t)(position - other) < 0;
}

static struct xt_route_key make_key(const struct xt_sock_event *sock)
{
	struct xt_route_key route = xt_sock_event_find_route(sock);

	/* A Unix stream forgets its peer once that has closed. */
	if (sock->protocol == XT_SOCKET_UNIX_STREAM)
		return (struct xt_route_key){ route.scope, sock->socket };
	return sock->is_receive ? (struct xt_route_key){ route.scope, route.to, route.from }
				: (struct xt_route_key){ route.scope, route.from, route.to };
}

static struct endpoint *find_peer(struct xt_request_pairing *pairing, const struct endpoint *end)
{
	const struct xt_route_key *own = &end->route.key;
	struct xt_route *found = NULL;

	/* Either end of TCP may have the other's origin one too low. */
	for (int slip = 0; !found && slip < (end->protocol == XT_SOCKET_TCP ? 4 : 1); slip++) {
		struct xt_route_key key = { own->scope, own->to, own->from };

		if (end->protocol == XT_SOCKET_UNIX_STREAM)
			key = (struct xt_route_key){ own->scope, end->peer };
		if (slip)
			key = (struct xt_route_key){ own->scope, (uint32_t)(own->to + slip / 2),
						     (uint32_t)(own->from - slip % 2) };
		found = xt_route_table_find(&pairing->endpoints, &key);
	}
	return found == &end->route ? NULL : (struct endpoint *)found;
}

static bool is_timed_by_client(struct xt_request_pairing *pairing, const struct endpoint *server)
{
	const struct endpoint *client = find_peer(pairing, server);

	return client && !client->is_server && client->has_moved[false] &&
	       (!is_stream(server) || precedes(server->request_position, client->next[false]));
}

static bool has_lost_events(const struct xt_request_pairing *pairing, const struct endpoint *end)
{
	const struct run_state *run = &pairing->runs[end->run];

	return run->open_gaps || run->gap_edges != end->gap_edges;
}

static bool is_counted(struct xt_request_pairing *pairing, const struct endpoint *end)
{
	return end->current.request.count && end->is_chosen &&
	       !(end->is_server && (end->is_timed_by_client || is_timed_by_client(pairing, end)));
}

static void count_answered(struct xt_requests *requests, struct xt_request_timing *request)
{
	if (request->reply.last.time - request->reply.first.time > requests->pairing->pause_cycles)
		request->doubts |= 1 << XT_DOUBT_STREAM;
	request->cycles = request->reply.last.time - request->start_time;
	xt_histogram_add(&requests->responses, request->cycles);
	xt_request_ranking_add(&requests->answered, requests->max_ranked, request);
	if (!request->doubts)
		xt_request_ranking_add(&requests->sure, 1, request);
}

/* End the current request, if there is one. No reply can come for it after @now. */
static void settle(struct xt_requests *requests, struct endpoint *end, uint64_t now)
{
	struct xt_request_pairing *pairing = requests->pairing;
	struct xt_request_timing *request = &end->current;
	uint64_t asked_cycles = request->request.last.time - request->request.first.time;

	end->is_one_way =
		!end->has_moved[!end->is_server] &&
		(end->is_one_way || !is_stream(end) || asked_cycles > pairing->pause_cycles);
	if (request->reply.count && is_counted(pairing, end)) {
		count_answered(requests, request);
	} else if (!request->reply.count && !end->is_one_way && is_counted(pairing, end)) {
		request->doubts |= has_lost_events(pairing, end) << XT_DOUBT_LOST;
		request->cycles = now - request->start_time;
		xt_request_ranking_add(&requests->unanswered, requests->max_ranked, request);
	}
	*request = (struct xt_request_timing){ 0 };
}

static bool is_waiting(const struct endpoint *end)
{
	return end->current.request.count && !end->current.reply.count;
}

static void remove_endpoint(struct xt_requests *requests, struct endpoint *end)
{
	settle(requests, end, requests->pairing->runs[end->run].last_time);
	xt_route_table_remove(&requests->pairing->endpoints, &end->route);
}

static void make_room(struct xt_requests *requests)
{
	struct xt_route_table *table = &requests->pairing->endpoints;
	struct endpoint *end = (struct endpoint *)TAILQ_FIRST(&table->by_use);

	/* The slowest request has the idlest socket, so that one must not simply go first. */
	for (int spared = 0; is_waiting(end) && spared < MAX_SPARED; spared++) {
		TAILQ_REMOVE(&table->by_use, &end->route, by_use);
		TAILQ_INSERT_TAIL(&table->by_use, &end->route, by_use);
		end = (struct endpoint *)TAILQ_FIRST(&table->by_use);
	}
	if (is_waiting(end)) {
		requests->given_up += is_counted(requests->pairing, end);
		end->is_chosen = false;
	}
	remove_endpoint(requests, end);
}

/* The end with the lower class of address is the server. */
static int classify_address(const struct xt_sock_event *sock, bool is_local)
{
	uint16_t port = is_local ? sock->local_port : sock->remote_port;

	if (sock->protocol != XT_SOCKET_TCP && sock->protocol != XT_SOCKET_UDP)
		return !*(is_local ? sock->local : sock->remote);
	return (port >= FIRST_UNPRIVILEGED_PORT) + (port >= FIRST_EPHEMERAL_PORT);
}

static struct endpoint *add_endpoint(struct xt_requests *requests, const struct xt_route_key *key,
				     const struct xt_sock_event *sock)
{
	struct xt_request_pairing *pairing = requests->pairing;
	int order = classify_address(sock, true) - classify_address(sock, false);

	if (pairing->endpoints.map.count >= XT_MAX_ROUTES)
		make_room(requests);

	struct endpoint *end =
		(struct endpoint *)xt_route_table_add(&pairing->endpoints, key, sizeof(*end));
	if (!end) {
		requests->oom = true;
		return NULL;
	}
	end->run = sock->run;
	end->peer = sock->peer;
	end->protocol = sock->protocol;
	end->gap_edges = pairing->runs[sock->run].gap_edges;
	end->is_server = order < 0;
	end->is_role_guessed = !order;
	if (!order) {
		const struct endpoint *peer = find_peer(pairing, end);

		end->is_server = peer ? !peer->is_server : sock->is_receive;
	}
	return end;
}

static void extend(struct xt_burst *burst, const struct xt_sock_event *sock)
{
	burst->last = (struct xt_sock_event_id){ sock->time, sock->twin };
	if (!burst->count++)
		burst->first = burst->last;
	burst->bytes += sock->bytes;
}

/* The time @ns before a receive; or that of the receive, if the wait is not known. */
static uint64_t go_back(const struct xt_request_pairing *pairing,
			const struct xt_sock_event *receive, uint64_t ns)
{
	return receive->time -
	       xt_min(xt_ns_to_cycles(ns, pairing->cursor->trace->cpu_khz), receive->time);
}

static void add_to_request(struct xt_requests *requests, struct endpoint *end,
			   const struct xt_sock_event *sock, bool follows_hole)
{
	struct xt_request_pairing *pairing = requests->pairing;
	struct xt_request_timing *request = &end->current;
	uint64_t start =
		end->is_server ? go_back(pairing, sock, sock->waits.first_arrived) : sock->began;

	if (request->reply.count) {
		settle(requests, end, start);
	} else if (request->request.count &&
		   start > request->request.last.time + pairing->pause_cycles) {
		/* Otherwise the idle time after a message that needs no reply would be counted. */
		end->is_one_way = true;
		settle(requests, end, start);
	}
	if (!request->request.count) {
		*request = (struct xt_request_timing){ start, .is_at_server = end->is_server };
		end->request_position = sock->first;
		end->is_chosen = false;
		end->is_timed_by_client = end->is_server && is_timed_by_client(pairing, end);
	} else {
		follows_hole |= has_lost_events(pairing, end);
	}
	request->doubts |= follows_hole << XT_DOUBT_LOST |
			   (end->backlog > 0) << XT_DOUBT_PIPELINED |
			   end->is_role_guessed << XT_DOUBT_ROLES |
			   (end->protocol == XT_SOCKET_UDP) << XT_DOUBT_DATAGRAM;
	extend(&request->request, sock);
	end->backlog++;
}

static void add_to_reply(struct xt_requests *requests, struct endpoint *end,
			 const struct xt_sock_event *sock, bool follows_hole)
{
	struct xt_request_pairing *pairing = requests->pairing;
	struct xt_request_timing *request = &end->current;
	bool has_lost = follows_hole || has_lost_events(pairing, end);

	/* What arrived before the request is a greeting, or the reply to an earlier one. */
	if (!request->request.count ||
	    (sock->is_receive &&
	     go_back(pairing, sock, sock->waits.last_arrived) < request->start_time)) {
		end->backlog -= end->backlog > request->request.count;
		return;
	}
	end->backlog -= end->backlog > 0;
	request->doubts |= has_lost << XT_DOUBT_LOST;
	if (follows_hole && !request->reply.count) {
		requests->broken += is_counted(pairing, end);
		*request = (struct xt_request_timing){ 0 };
	} else if (has_lost && request->reply.count) {
		/* These bytes may answer a request that was lost. */
		settle(requests, end, sock->time);
	} else {
		extend(&request->reply, sock);
	}
}

/* An event of the server chooses the request that its client is timing. */
static void choose_at_client(struct xt_request_pairing *pairing, const struct endpoint *server,
			     const struct xt_sock_event *sock)
{
	struct endpoint *client = find_peer(pairing, server);

	if (client &&
	    (!is_stream(server) || !precedes(server->request_position, client->request_position) ||
	     (sock->is_receive && !precedes(sock->first, client->request_position))))
		client->is_chosen = true;
}

static void add_sock_event(struct xt_requests *requests, const struct xt_sock_event *sock)
{
	struct xt_request_pairing *pairing = requests->pairing;
	const struct xt_route_key key = make_key(sock);
	struct endpoint *end = (struct endpoint *)xt_route_table_find(&pairing->endpoints, &key)
				       ?: add_endpoint(requests, &key, sock);
	if (!end)
		return;

	bool has_position = is_stream(end) && end->has_moved[sock->is_receive];
	uint32_t *next = &end->next[sock->is_receive];
	/* Two sessions that record one node have the same bytes twice. */
	if (has_position && precedes(sock->first, *next) && sock->run != end->run)
		return;

	bool follows_hole = has_position && (uint32_t)sock->first != *next;
	if (sock->is_receive == end->is_server)
		add_to_request(requests, end, sock, follows_hole);
	else
		add_to_reply(requests, end, sock, follows_hole);
	*next = sock->first + sock->bytes;
	end->has_moved[sock->is_receive] = true;
	end->run = sock->run;
	end->gap_edges = pairing->runs[sock->run].gap_edges;
	if (!(requests->chooses ? requests->chooses(requests->context, sock) : sock->is_chosen))
		return;
	end->is_chosen = true;
	if (end->is_server && (requests->chooses || pairing->cursor->filter_count))
		choose_at_client(pairing, end, sock);
}

void xt_requests_add(struct xt_requests *requests, const struct xt_flow_event *flow)
{
	const struct xt_sock_event *sock = flow->socket;
	const struct xt_event *event = flow->event;
	struct run_state *run = &requests->pairing->runs[event->node - 1];

	run->last_time = event->time;
	if (event->kind == XT_EVENT_BEGINS_GAP) {
		run->gap_edges++;
		run->open_gaps++;
	} else if (event->kind == XT_EVENT_ENDS_GAP) {
		run->gap_edges++;
		run->open_gaps -= run->open_gaps > 0;
	}
	if (sock && sock->bytes && !xt_sock_event_peeks(sock) &&
	    !(sock->flags & XT_SOCKET_UNPLACED))
		add_sock_event(requests, sock);
}

int xt_requests_begin(struct xt_requests *requests, struct xt_cursor *cursor, struct xt_error *err)
{
	struct xt_arena *arena = &requests->arena;
	const size_t entry_bytes = sizeof(struct xt_ranked_request);
	struct xt_request_pairing *pairing = xt_arena_allocate(arena, 1, sizeof(*pairing));

	if (!pairing)
		return XT_FAIL_MEMORY(err);
	*pairing = (struct xt_request_pairing){
		.cursor = cursor,
		.runs = xt_arena_allocate(arena, cursor->trace->run_count + 1,
					  sizeof(struct run_state)),
		.pause_cycles = xt_ns_to_cycles(XT_NS_PER_S, cursor->trace->cpu_khz) ?: XT_NS_PER_S,
	};
	TAILQ_INIT(&pairing->endpoints.by_use);
	requests->pairing = pairing;
	requests->responses = (struct xtp_histogram){ arena, &requests->oom };
	requests->answered.list = xt_arena_allocate(arena, requests->max_ranked, entry_bytes);
	requests->unanswered.list = xt_arena_allocate(arena, requests->max_ranked, entry_bytes);
	requests->sure.list = xt_arena_allocate(arena, 1, entry_bytes);
	return pairing->runs && requests->answered.list && requests->unanswered.list &&
			       requests->sure.list
		       ? 0
		       : XT_FAIL_MEMORY(err);
}

int xt_requests_finish(struct xt_requests *requests, struct xt_error *err)
{
	struct xt_request_pairing *pairing = requests->pairing;
	struct xt_route *route;

	/* A server looks for its client as it settles, so that must still be there. */
	while ((route = TAILQ_FIRST(&pairing->endpoints.by_use))) {
		struct endpoint *end = (struct endpoint *)route;
		struct endpoint *peer = end->is_server ? NULL : find_peer(pairing, end);

		if (peer)
			remove_endpoint(requests, peer);
		remove_endpoint(requests, end);
	}
	if (requests->oom)
		return XT_FAIL_MEMORY(err);
	if (xt_request_ranking_fetch(&requests->answered, pairing->cursor, err) ||
	    xt_request_ranking_fetch(&requests->sure, pairing->cursor, err))
		return -EIO;
	return xt_request_ranking_fetch(&requests->unanswered, pairing->cursor, err);
}

void xt_requests_release(struct xt_requests *requests)
{
	if (requests->pairing) {
		struct xt_route_table *table = &requests->pairing->endpoints;

		while (!TAILQ_EMPTY(&table->by_use))
			xt_route_table_remove(table, TAILQ_FIRST(&table->by_use));
		xt_hash_map_release(&table->map);
	}
	xt_arena_release(&requests->arena);
}

static void add_event(void *requests, const struct xt_flow_event *event)
{
	xt_requests_add(requests, event);
}

int xt_requests_gather(struct xt_requests *requests, struct xt_cursor *cursor,
		       struct xt_range range, struct xt_error *err)
{
	const struct xt_traffic_listener listener = { add_event, requests, &requests->oom };

	return xt_requests_begin(requests, cursor, err) ?: xt_traffic_replay(cursor, range, &listener, err) ?: xt_requests_finish(requests, err);
}

static struct xt_request_timing copy_first(const struct xt_request_ranking *ranking)
{
	return ranking->count ? ranking->list->timing : (struct xt_request_timing){ 0 };
}

struct xt_slowest_requests xt_requests_save(const struct xt_requests *requests)
{
	return (struct xt_slowest_requests){ true, requests->given_up,
					     copy_first(&requests->answered),
					     copy_first(&requests->sure),
					     copy_first(&requests->unanswered) };
}

static void restore_first(struct xt_request_ranking *ranking, const struct xt_request_timing *saved)
{
	if (saved->request.count)
		xt_request_ranking_add(ranking, 1, saved);
}

int xt_requests_restore(struct xt_requests *requests, const struct xt_slowest_requests *saved,
			struct xt_cursor *cursor, struct xt_error *err)
{
	if (xt_requests_begin(requests, cursor, err))
		return -ENOMEM;
	requests->given_up = saved->given_up;
	restore_first(&requests->answered, &saved->answered);
	restore_first(&requests->sure, &saved->sure);
	restore_first(&requests->unanswered, &saved->unanswered);
	return xt_requests_finish(requests, err);
}
