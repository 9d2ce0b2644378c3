#include "dom0/analysis/flows/peers.h"

enum {
	/* Where Linux takes the port of a socket that was not bound. */
	FIRST_EPHEMERAL_PORT = 32768,
	LAST_EPHEMERAL_PORT = 60999,
};

enum role {
	ROLE_UNKNOWN,
	ROLE_CLIENT,
	ROLE_SERVER,
};

struct gathering {
	struct xt_peers *found;
	const struct xt_event_name *only;
	const struct xt_trace *trace;
};

struct stepping {
	const struct xt_sock_event *from;
	struct xt_sock_event *next;
	bool is_over;
};

static void add(const struct gathering *gathering, const struct xt_link *link, bool is_rival)
{
	struct xt_peers *found = gathering->found;
	const struct xt_sock_event *other = found->own.is_receive ? link->send : link->receive;
	size_t place = found->count;

	if (*gathering->only->node && !xt_event_name_fits(gathering->only, gathering->trace, other))
		return;
	found->total++;
	/* Rivals go last, and give way when there is no room. */
	while (!is_rival && place && found->list[place - 1].is_rival)
		place--;
	if (place == XT_MAX_PLACES)
		return;
	found->count = xt_min(found->count + 1, XT_MAX_PLACES);
	memmove(&found->list[place + 1], &found->list[place],
		(found->count - 1 - place) * sizeof(*found->list));
	found->list[place] = (struct xt_peer){ xt_link_keep(link), is_rival };
}

static void add_rivals_of_receive(const struct gathering *gathering, const struct xt_link *link)
{
	struct xt_link rival = *link;

	for (size_t i = link->candidate_count; i--;) {
		rival.send = link->candidates[i];
		if (rival.send != link->send)
			add(gathering, &rival, true);
	}
}

static void take_link(void *context, const struct xt_link *link)
{
	const struct gathering *gathering = context;
	const struct xt_sock_event *own = &gathering->found->own;

	if ((own->is_receive ? link->receive : link->send)->serial == own->serial) {
		add(gathering, link, false);
		if (own->is_receive)
			add_rivals_of_receive(gathering, link);
	} else if (!own->is_receive && link->candidate_count &&
		   link->candidates[0]->serial <= own->serial &&
		   link->candidates[link->candidate_count - 1]->serial >= own->serial) {
		struct xt_link rival = *link;

		rival.send = own;
		add(gathering, &rival, true);
	}
}

static void take_unlinked(void *context, const struct xt_sock_event *end, uint32_t bytes,
			  enum xt_unlinked reason)
{
	struct xt_peers *found = ((const struct gathering *)context)->found;

	if (end->serial != found->own.serial)
		return;
	found->unlinked_bytes = bytes;
	found->has_reason = true;
	found->reason = reason;
}

int xt_peers_find(struct xt_peers *peers, const struct xt_sock_event *own,
		  const struct xt_event_name *only, struct xt_cursor *cursor, struct xt_error *err)
{
	struct gathering gathering = { peers, only, cursor->trace };
	const struct xt_match_listener listener = { NULL, take_link, take_unlinked, &gathering,
						    &peers->own };

	*peers = (struct xt_peers){ .own = *own };
	if (xt_match(cursor, &listener, err))
		return -EIO;
	if (*only->node && !peers->count)
		return XT_FAIL(
			err, ENOENT, "no-such-end",
			"--other names none of that event's other ends; leave it out to list them");
	return 0;
}

static bool is_ephemeral(uint16_t port)
{
	return port >= FIRST_EPHEMERAL_PORT && port <= LAST_EPHEMERAL_PORT;
}

static enum role find_role(const struct xt_sock_event *end)
{
	bool is_unix = end->protocol != XT_SOCKET_TCP && end->protocol != XT_SOCKET_UDP;
	bool is_own_known = is_unix ? *end->local : !is_ephemeral(end->local_port);
	bool is_other_known = is_unix ? *end->remote : !is_ephemeral(end->remote_port);

	if (is_own_known == is_other_known)
		return ROLE_UNKNOWN;
	return is_own_known ? ROLE_SERVER : ROLE_CLIENT;
}

static void consider(void *context, const struct xt_flow_event *flow_event)
{
	struct stepping *stepping = context;
	const struct xt_sock_event *from = stepping->from;
	const struct xt_sock_event *end = flow_event->end;

	if (!end || stepping->is_over)
		return;
	if (!from->is_receive && end->serial >= from->serial) {
		stepping->is_over = true;
		return;
	}
	if (end->is_receive == from->is_receive || end->run != from->run || end->tid != from->tid ||
	    (from->is_receive && end->serial < from->serial) ||
	    (find_role(from) == ROLE_CLIENT && find_role(end) == ROLE_CLIENT))
		return;
	*stepping->next = *end;
	stepping->is_over = from->is_receive;
}

int xt_find_next_step(const struct xt_sock_event *from, struct xt_cursor *cursor,
		      struct xt_sock_event *next, struct xt_error *err)
{
	struct stepping stepping = { from, next };

	*next = (struct xt_sock_event){ 0 };
	return xt_traffic_replay(
		cursor, &(struct xt_traffic_listener){ consider, &stepping, &stepping.is_over },
		err);
}
