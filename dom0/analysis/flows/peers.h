/* Peers: the other ends of one send or receive, and the next step along a request. */
#pragma once

#include "dom0/analysis/flows/matcher.h"
#include "dom0/analysis/flows/place.h"

struct xt_peers {
	struct xt_sock_event own;
	uint64_t total;
	size_t count; /* of those that are listed */
	struct xt_peer {
		struct xt_message message;
		bool is_rival; /* a datagram that it may have been, but that order did not choose */
	} list[XT_MAX_PLACES];
	uint32_t unlinked_bytes;
	bool has_reason;
	enum xt_unlinked reason;
};

/* If @only names an event, the others are left out. */
int xt_peers_find(struct xt_peers *peers, const struct xt_sock_event *own,
		  const struct xt_event_name *only, struct xt_cursor *cursor, struct xt_error *err);

static inline const struct xt_sock_event *xt_peers_borrow(const struct xt_peers *found,
							  size_t place)
{
	const struct xt_message *message = &found->list[place].message;

	return found->own.is_receive ? &message->send : &message->receive;
}

/*
 * What the thread of a send had received last, or what that of a receive sent next. Nothing in
 * the data says so: it is the order of one thread's calls. @next has no serial if there is none.
 *
 * A request comes from an earlier request, and a reply leads to a later reply. So a walk passes
 * over other calls to the next tier, and ends at the client.
 */
int xt_find_next_step(const struct xt_sock_event *from, struct xt_cursor *cursor,
		      struct xt_sock_event *next, struct xt_error *err);
