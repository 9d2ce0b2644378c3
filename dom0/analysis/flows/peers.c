#include "dom0/analysis/flows/peers.h"

#include <assert.h>
#include <stdlib.h>

#include "dom0/analysis/flows/routes.h"

struct gathering {
	struct xt_peers *peers;
	const struct xt_event_name *only;
	const struct xt_trace *trace;
};

static void add(const struct gathering *gathering, const struct xt_link *link, bool is_rival)
{
	struct xt_peers *peers = gathering->peers;
	const struct xt_sock_event *other = peers->own.is_receive ? link->send : link->receive;
	size_t at = peers->count;

	if (*gathering->only->node && !xt_event_name_fits(gathering->only, gathering->trace, other))
		return;
	peers->total++;
	/* Rivals go last, and give way when there is no room. */
	while (!is_rival && at && peers->list[at - 1].is_rival)
		at--;
	if (at == XT_MAX_CHOICES)
		return;
	peers->count = xt_min(peers->count + 1, XT_MAX_CHOICES);
	memmove(&peers->list[at + 1], &peers->list[at],
		(peers->count - 1 - at) * sizeof(*peers->list));
	peers->list[at] = (struct xt_peer){ xt_link_keep(link), is_rival };
}

static void add_rivals_of_receive(const struct gathering *gathering, const struct xt_link *link)
{
	struct xt_link rival = *link;

	for (size_t i = link->candidate_count; i--;) {
		rival.send = link->candidates[i];
		if (xt_sock_event_compare(rival.send, link->send) != 0)
			add(gathering, &rival, true);
	}
}

static int compare_with_candidate(const void *own, const void *candidate)
{
	return xt_sock_event_compare(own, *(const struct xt_sock_event *const *)candidate);
}

static void take_link(void *context, const struct xt_link *link)
{
	const struct gathering *gathering = context;
	const struct xt_sock_event *own = &gathering->peers->own;

	if (xt_sock_event_compare(own->is_receive ? link->receive : link->send, own) == 0) {
		add(gathering, link, false);
		if (own->is_receive)
			add_rivals_of_receive(gathering, link);
	} else if (!own->is_receive && link->candidate_count &&
		   bsearch(own, link->candidates, link->candidate_count,
			   sizeof(struct xt_sock_event *), compare_with_candidate)) {
		struct xt_link rival = *link;

		rival.send = own;
		add(gathering, &rival, true);
	}
}

static void take_unlinked(void *context, const struct xt_sock_event *sock, uint32_t bytes,
			  enum xt_unlinked reason)
{
	struct xt_peers *peers = ((const struct gathering *)context)->peers;

	if (xt_sock_event_compare(sock, &peers->own) != 0)
		return;
	peers->unlinked_bytes = bytes;
	peers->has_reason = true;
	peers->reason = reason;
}

static void find_side(void *context, uint64_t hash)
{
	uint64_t *wanted = context;

	if (hash == *wanted)
		*wanted = XT_SIDE_HASHES;
}

/*
 * The matcher has limited room, so two events that were far apart may both be unlinked in the
 * table. Returns 1 if a peer may be missing for that reason, 0 if not, or an error.
 */
static int may_lack_peer(const struct xt_peers *peers, struct xt_link_table *links,
			 struct xt_error *err)
{
	bool is_in_doubt = peers->has_reason || (peers->count && peers->list->message.is_inferred);

	if (!is_in_doubt ||
	    (!xt_link_table_has_given_up(links) && !xt_sock_event_is_datagram(&peers->own)))
		return 0;
	if (peers->has_reason && peers->reason == XT_UNLINKED_LIMIT)
		return 1;
	for (int side = XT_PEER_SIDE; side <= XT_PEER_SIDE_SLIPPED; side++) {
		uint64_t hash = xt_sock_event_hash_side(&peers->own, side);

		if (xt_link_table_scan(links, XT_BLOCK_UNLINKED_SIDES,
				       (struct xt_range){ hash, hash },
				       &(struct xt_row_listener){ &hash, .side = find_side }, err))
			return -EIO;
		if (hash == XT_SIDE_HASHES)
			return 1;
	}
	return 0;
}

static int gather(struct gathering *gathering, struct xt_link_table *links, struct xt_error *err)
{
	struct xt_peers *peers = gathering->peers;
	const struct xt_sock_event own = peers->own;
	const struct xt_row_listener rows = { gathering, take_link, take_unlinked };
	const struct xt_range instant = { own.time, own.time };

	int result = xt_link_table_scan(links, XT_BLOCK_LINKS, instant, &rows, err)
		?: xt_link_table_scan(links, XT_BLOCK_UNLINKED, instant, &rows, err)
		?: may_lack_peer(peers, links, err);
	if (result > 0) {
		/* On its own, its route has all the matcher's room. */
		*peers = (struct xt_peers){ own };
		return xt_match(xt_link_table_borrow_cursor(links),
				&(struct xt_match_listener){ NULL, take_link, take_unlinked,
							     gathering, &own },
				NULL, &(uint64_t){ 0 }, err);
	}
	for (size_t i = 0; result == 0 && i < peers->count; i++) {
		struct xt_message *message = &peers->list[i].message;

		*(own.is_receive ? &message->receive : &message->send) = own;
		result = xt_link_table_fetch(
			links, own.is_receive ? &message->send : &message->receive, err);
	}
	return result;
}

int xt_peers_find(struct xt_peers *peers, const struct xt_sock_event *own,
		  const struct xt_event_name *only, struct xt_link_table *links,
		  struct xt_error *err)
{
	*peers = (struct xt_peers){ .own = *own };
	if (gather(&(struct gathering){ peers, only, xt_link_table_borrow_cursor(links)->trace },
		   links, err))
		return -EIO;
	if (*only->node && !peers->count)
		return XT_FAIL(
			err, ENOENT, "no-such-end",
			"--other names none of that event's other ends; leave it out to list them");
	return 0;
}

struct slowest {
	struct xt_range range;
	int64_t floor; /* a message must be as slow as this */
	struct xt_message *message;
};

static void offer_link(void *context, const struct xt_link *link)
{
	struct slowest *slowest = context;
	int64_t latency = xt_link_latency(link);

	if (latency < slowest->floor || xt_sock_event_peeks(link->receive) ||
	    (!xt_range_has(slowest->range, link->send->time) &&
	     !xt_range_has(slowest->range, link->receive->time)))
		return;
	*slowest->message = xt_link_keep(link);
	slowest->floor = latency + (latency < INT64_MAX);
}

int xt_find_slowest(struct xt_link_table *links, struct xt_message *message, struct xt_error *err)
{
	const struct xt_cursor *cursor = xt_link_table_borrow_cursor(links);
	const struct xt_range range = cursor->range;
	struct slowest slowest = { range, INT64_MIN, message };
	const struct xt_link_block *block = NULL;

	*message = (struct xt_message){ 0 };
	xt_link_table_explain(links);
	while ((block = xt_link_table_next(links, block, XT_BLOCK_LINKS, range))) {
		if (xt_range_has(range, block->span.from_time) &&
		    xt_range_has(range, block->span.to_time) &&
		    block->worst_latency > slowest.floor)
			slowest.floor = block->worst_latency;
	}
	while ((block = xt_link_table_next(links, block, XT_BLOCK_LINKS, range))) {
		if (block->worst_latency >= slowest.floor &&
		    xt_link_table_read(links, block,
				       &(struct xt_row_listener){ &slowest, offer_link }, err))
			return -EIO;
	}
	if (!message->send.exists)
		return XT_FAIL(
			err, ENOENT, "no-messages", "%s",
			xt_cursor_has_range(cursor)
				? "no message has an end in that range; `xentrail flows` lists some"
				: "no message has both its ends in the trace; record both nodes");
	return xt_link_table_fetch(links, &message->send, err)
		       ?: xt_link_table_fetch(links, &message->receive, err);
}

/* Several peers lead the same way if one thread made them, and none is in doubt. */
static bool leads_one_way(const struct xt_peers *step)
{
	for (size_t i = 1; i < step->count; i++) {
		const struct xt_sock_event *first = xt_peers_borrow(step, 0);
		const struct xt_sock_event *other = xt_peers_borrow(step, i);

		if (other->run != first->run || other->tid != first->tid ||
		    step->list[i].message.is_inferred)
			return false;
	}
	return step->count && !step->list->is_rival;
}

static bool has_used_socket(const struct xt_peers *steps, size_t count,
			    const struct xt_sock_event *sock)
{
	for (size_t i = 0; i < count; i++) {
		const struct xt_sock_event *own = &steps[i].own;

		if (own->run == sock->run && own->socket == sock->socket &&
		    own->peer == sock->peer && own->local_port == sock->local_port &&
		    own->remote_port == sock->remote_port)
			return true;
	}
	return false;
}

static bool is_next_step(const struct xt_sock_event *from, const struct xt_actor *actor)
{
	return actor->tid == from->tid &&
	       actor->kind == (from->is_receive ? XT_ACTOR_SENDS : XT_ACTOR_RECEIVES) &&
	       !(actor->is_client && xt_sock_event_is_client(from));
}

int xt_peers_follow(struct xt_peers *steps, size_t *count, struct xt_link_table *links,
		    struct xt_error *err)
{
	assert(*count);
	for (; leads_one_way(&steps[*count - 1]); ++*count) {
		const struct xt_sock_event *from = xt_peers_borrow(&steps[*count - 1], 0);
		struct xt_sock_event next;

		if (xt_find_neighbour(links, from, !from->is_receive, is_next_step, &next, err))
			return -EIO;
		/* A socket that the walk has used would lead to the request before. */
		if (!next.exists || has_used_socket(steps, *count, &next))
			break;
		if (*count == XT_MAX_STEPS) {
			xt_note(&xt_link_table_borrow_cursor(links)->trace->options.capture.notes,
				"limit",
				"--follow ends after %d steps; begin again at the last to go on",
				XT_MAX_STEPS);
			break;
		}
		if (xt_peers_find(&steps[*count], &next, &(struct xt_event_name){ 0 }, links, err))
			return -EIO;
	}
	return 0;
}
