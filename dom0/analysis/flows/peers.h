/* Peers: the other ends of one send or receive, and the next step along a request. */
#pragma once

#include "dom0/analysis/flows/selector.h"

enum {
	XT_MAX_STEPS = 32,
};

struct xt_peers {
	struct xt_sock_event own;
	uint64_t total;
	size_t count; /* of those that are listed */
	struct xt_peer {
		struct xt_message message;
		bool is_rival; /* a datagram that it may have been, but that order did not choose */
	} list[XT_MAX_CHOICES];
	uint32_t unlinked_bytes;
	bool has_reason;
	enum xt_unlinked reason;
};

/* If @only names an event, the others are left out. */
int xt_peers_find(struct xt_peers *peers, const struct xt_sock_event *own,
		  const struct xt_event_name *only, struct xt_link_table *links,
		  struct xt_error *err);

/* The slowest message with an end in the cursor's range. Finding none is an error. */
int xt_find_slowest(struct xt_link_table *links, struct xt_message *message, struct xt_error *err);

static inline const struct xt_sock_event *xt_peers_borrow(const struct xt_peers *peers, size_t at)
{
	const struct xt_message *message = &peers->list[at].message;

	return peers->own.is_receive ? &message->send : &message->receive;
}

/*
 * Add to the *@count steps, up to XT_MAX_STEPS: from each send to what its thread had received
 * last, or from each receive to what it sent next. Nothing in the data says so: it is the order of
 * one thread's calls.
 *
 * A request comes from an earlier request, and a reply leads to a later reply. So a walk passes
 * over other calls to the next tier, and ends at the client.
 */
int xt_peers_follow(struct xt_peers *steps, size_t *count, struct xt_link_table *links,
		    struct xt_error *err);
