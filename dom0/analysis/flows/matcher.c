#include "dom0/analysis/flows/matcher.h"

#include <stdlib.h>

#include "dom0/analysis/flows/matching.h"
#include "dom0/analysis/flows/requests.h"
#include "dom0/analysis/flows/routes.h"

struct matcher {
	struct xt_matching matching;
	struct xt_streams *streams;
	struct xt_datagrams *datagrams;
	struct xt_route_key only;
};

static bool is_on_route(const struct xt_sock_event *sock, const struct xt_route_key *route)
{
	struct xt_route_key own = xt_sock_event_find_route(sock);

	if (sock->protocol != XT_SOCKET_TCP)
		return memcmp(&own, route, sizeof(own)) == 0;
	return own.scope == route->scope && xt_origins_are_near(own.from, route->from) &&
	       xt_origins_are_near(own.to, route->to);
}

static void follow_loss(struct xt_run_losses *losses, const struct xt_event *event)
{
	if (!losses->has_any)
		losses->first_time = event->time;
	losses->has_any = true;
	losses->last_time = event->time;
	if (event->kind == XT_EVENT_BEGINS_GAP)
		losses->open_gaps++;
	else if (losses->open_gaps)
		losses->open_gaps--;
}

static void callback(void *context, const struct xt_flow_event *flow)
{
	struct matcher *matcher = context;
	const struct xt_match_listener *listener = matcher->matching.listener;
	const struct xt_event *event = flow->event;
	const struct xt_sock_event *sock = flow->socket;

	if (matcher->matching.writer)
		xt_link_writer_add_event(matcher->matching.writer, flow);
	if (listener->requests)
		xt_requests_add(listener->requests, flow);
	if (event->kind == XT_EVENT_BEGINS_GAP || event->kind == XT_EVENT_ENDS_GAP)
		follow_loss(&matcher->matching.losses[event->node - 1], event);
	if (!sock || (listener->only && !is_on_route(sock, &matcher->only)))
		return;
	if (listener->event)
		listener->event(listener->context, sock);
	if (sock->flags & XT_SOCKET_UNPLACED)
		xt_matching_unlinked(&matcher->matching, sock, sock->bytes, XT_UNLINKED_UNPLACED);
	else if (xt_sock_event_is_datagram(sock))
		xt_datagrams_add(matcher->datagrams, sock);
	else if (sock->bytes)
		xt_streams_add(matcher->streams, sock);
}

int xt_match(struct xt_cursor *cursor, const struct xt_match_listener *listener,
	     struct xt_link_writer *writer, uint64_t *given_up, struct xt_error *err)
{
	static const struct xt_match_listener nobody = { 0 };
	const struct xt_trace *trace = cursor->trace;
	struct matcher matcher = {
		{ trace, listener ?: &nobody,
		  calloc(trace->run_count + 1, sizeof(struct xt_run_losses)), writer },
		xt_streams_create(&matcher.matching),
		xt_datagrams_create(&matcher.matching),
	};
	struct xt_matching *matching = &matcher.matching;
	struct xt_requests *requests = matching->listener->requests;
	const struct xt_traffic_listener feed = { callback, &matcher, &matching->oom };

	if (listener && listener->only)
		matcher.only = xt_sock_event_find_route(listener->only);
	matching->oom = !matching->losses || !matcher.streams || !matcher.datagrams ||
			(requests && xt_requests_begin(requests, cursor, err));

	int result =
		matching->oom ? 0 : xt_traffic_replay(cursor, xt_trace_range(trace), &feed, err);
	xt_streams_finish(matcher.streams);
	xt_datagrams_finish(matcher.datagrams);
	free(matching->losses);
	*given_up = matching->given_up;
	if (result == 0 && matching->oom)
		return XT_FAIL_MEMORY(err);
	return result == 0 && requests ? xt_requests_finish(requests, err) : result;
}
