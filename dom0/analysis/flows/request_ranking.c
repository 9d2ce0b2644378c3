#include "dom0/analysis/flows/request_ranking.h"

void xt_request_ranking_add(struct xt_request_ranking *ranking, size_t max,
			    const struct xt_request_timing *request)
{
	size_t at = ranking->count;

	ranking->total++;
	while (at && ranking->list[at - 1].timing.cycles < request->cycles)
		at--;
	if (at == max)
		return;
	ranking->count = xt_min(ranking->count + 1, max);
	memmove(&ranking->list[at + 1], &ranking->list[at],
		(ranking->count - 1 - at) * sizeof(*ranking->list));
	ranking->list[at].timing = *request;
}

struct fetch {
	struct xt_sock_event_id id;
	struct xt_sock_event *sock;
	struct xt_ranked_request *ranked;
};

static void copy_event(void *context, const struct xt_flow_event *event)
{
	const struct fetch *fetch = context;
	struct xt_ranked_request *ranked = fetch->ranked;

	if (!event->socket || event->socket->time != fetch->id.time ||
	    event->socket->twin != fetch->id.twin)
		return;
	*fetch->sock = *event->socket;
	if (!ranked || !event->details->payload.len)
		return;
	ranked->payload_len = xt_min(event->details->payload.len, sizeof(ranked->payload));
	memcpy(ranked->payload, event->details->payload.data, ranked->payload_len);
}

int xt_sock_event_fetch(struct xt_cursor *cursor, struct xt_sock_event_id id,
			struct xt_sock_event *sock, struct xt_ranked_request *ranked,
			struct xt_error *err)
{
	struct fetch fetch = { id, sock, ranked };

	sock->exists = false;
	if (xt_traffic_replay(cursor, (struct xt_range){ id.time, id.time },
			      &(struct xt_traffic_listener){ copy_event, &fetch }, err))
		return -EIO;
	return sock->exists ? 0
			    : XT_FAIL(err, EBADMSG, "damaged",
				      "the trace changed while it was read; try again");
}

int xt_request_ranking_fetch(struct xt_request_ranking *ranking, struct xt_cursor *cursor,
			     struct xt_error *err)
{
	XT_EACH (ranked, ranking->list, ranking->count) {
		const struct xt_request_timing *timing = &ranked->timing;

		if (xt_sock_event_fetch(cursor, timing->request.first, &ranked->first, ranked,
					err) ||
		    (timing->reply.count &&
		     xt_sock_event_fetch(cursor, timing->reply.last, &ranked->last, NULL, err)))
			return -EIO;
	}
	return 0;
}
