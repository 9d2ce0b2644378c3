/* Counterparts: the other ends of one send or receive, and the next step along a request. */
#pragma once

#include "dom0/analysis/flows/matcher.h"
#include "dom0/analysis/flows/place.h"

struct xt_counterparts {
	struct xt_end own;
	uint64_t total;
	size_t count; /* of those that are listed */
	struct xt_counterpart {
		struct xt_message message;
		bool is_rival; /* a datagram that it may have been, but that order did not choose */
	} list[XT_MAX_PLACES];
	uint32_t unlinked_bytes;
	bool has_reason;
	enum xt_unlinked reason;
};

/* If @only names an event, the others are left out. */
int xt_counterparts_find(struct xt_counterparts *counterparts, const struct xt_end *own,
			 const struct xt_event_name *only, struct xt_sieve *sieve,
			 struct xt_error *err);

static inline const struct xt_end *xt_counterparts_borrow(const struct xt_counterparts *found,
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
int xt_find_next_step(const struct xt_end *from, struct xt_sieve *sieve, struct xt_end *next,
		      struct xt_error *err);
