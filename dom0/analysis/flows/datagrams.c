/*
 * Matching datagrams, by addresses, length, hash and order
 *
 * Those that agree in the first three are a group. Nothing is linked until a group is settled,
 * which is as late as memory allows, since a twin that comes later makes an earlier link doubtful.
 * A link is certain only if the group has one send and at most one receive that took it.
 */
#include <stdlib.h>

#include "dom0/analysis/flows/matching.h"
#include "dom0/analysis/flows/routes.h"

enum {
	MAX_HELD = 1 << 17,
	MAX_IN_GROUP = XT_MAX_CANDIDATES,
	EVICTED_BITS = 1 << 24,
	/* Hosts are placed by their wall clocks, which we take to agree so well. */
	BETWEEN_HOSTS_MS = 1000,
};

struct held {
	struct held *next;
	bool is_linked;
	struct xt_sock_event sock;
};

struct group {
	struct xt_route route;
	struct held *newest;
	const void *first_two[2]; /* only to prefetch */
	uint32_t count;
	bool has_had_twins; /* that are no longer held */
};

/* A group's sends, or its receives, in time order. */
struct side {
	size_t count;
	struct held *held[MAX_IN_GROUP];
	const struct xt_sock_event *events[MAX_IN_GROUP];
};

struct xt_datagrams {
	struct xt_matching *matching;
	struct xt_route_table routes;
	size_t held_count;
	struct side sends;
	struct side receives;
	/* A bit, by hash, for each group that was evicted with a send that nobody had received. */
	uint8_t evicted_unread[EVICTED_BITS / 8];
};

/* Where the walk through a group's sends has come to. */
struct walk {
	size_t reach; /* those before it are early enough for the receive */
	size_t next;  /* those before it have been received or passed over */
	size_t spare; /* how many more sends must have been dropped on the way */
	bool is_doubtful;
};

struct xt_datagrams *xt_datagrams_create(struct xt_matching *matching)
{
	struct xt_datagrams *datagrams = calloc(1, sizeof(*datagrams));

	if (!datagrams)
		return NULL;
	TAILQ_INIT(&datagrams->routes.by_use);
	datagrams->matching = matching;
	return datagrams;
}

static void split_by_direction(struct xt_datagrams *datagrams, const struct group *group)
{
	struct side *sides[] = { &datagrams->sends, &datagrams->receives };
	size_t counts[] = { 0, 0 };

	for (const struct held *held = group->newest; held; held = held->next)
		counts[held->sock.is_receive]++;
	sides[0]->count = counts[0];
	sides[1]->count = counts[1];
	for (struct held *held = group->newest; held; held = held->next) {
		size_t at = --counts[held->sock.is_receive];

		sides[held->sock.is_receive]->held[at] = held;
		sides[held->sock.is_receive]->events[at] = &held->sock;
	}
}

/* How many sends, from @reach on, could have come before @receive. */
static size_t extend_reach(const struct xt_datagrams *datagrams, size_t reach,
			   const struct xt_sock_event *receive)
{
	uint64_t between_hosts = (uint64_t)datagrams->matching->trace->cpu_khz * BETWEEN_HOSTS_MS;

	for (; reach < datagrams->sends.count; reach++) {
		const struct xt_link link = { datagrams->sends.events[reach], receive };
		uint64_t bound = xt_link_bound(&link);

		if (link.send->began >
		    receive->time + (bound == UINT64_MAX ? between_hosts : bound))
			break;
	}
	return reach;
}

static struct walk begin_walk(const struct xt_datagrams *datagrams, const struct group *group,
			      bool goes_on)
{
	const struct side *receives = &datagrams->receives;
	size_t sent = extend_reach(datagrams, 0, receives->events[receives->count - 1]);
	size_t taken = 0;

	for (size_t i = 0; i < receives->count; i++)
		taken += !xt_sock_event_peeks(receives->events[i]);
	/* If the group goes on, assume that as many are in flight at its end as at its start. */
	size_t on_their_way =
		goes_on ? xt_max(extend_reach(datagrams, 0, receives->events[0]), 1) - 1 : 0;
	return (struct walk){ .spare = sent - xt_min(xt_max(taken, 1) + on_their_way, sent),
			      .is_doubtful = group->has_had_twins || sent > 1 || taken > 1 };
}

/*
 * Datagrams keep their order, so it is the next send. If some were dropped, it is rather the last
 * that was sent before this one arrived. If none is left, it is a duplicate of the one before.
 */
static size_t choose_send(const struct xt_datagrams *datagrams, struct walk *walk,
			  const struct xt_sock_event *receive)
{
	uint64_t waited = (uint64_t)((double)xt_min(receive->waits.last_arrived, UINT64_MAX >> 12) *
				     datagrams->matching->trace->cpu_khz / XT_NS_PER_MS);
	uint64_t arrived = receive->time - xt_min(waited, receive->time);

	if (walk->next == walk->reach)
		return walk->next - 1;
	for (; walk->spare && walk->next + 1 < walk->reach &&
	       datagrams->sends.events[walk->next + 1]->began <= arrived;
	     walk->spare--)
		walk->next++;
	return xt_sock_event_peeks(receive) ? walk->next : walk->next++;
}

static void link_receive(struct xt_datagrams *datagrams, struct walk *walk,
			 const struct xt_sock_event *receive)
{
	const struct xt_matching *matching = datagrams->matching;

	walk->reach = extend_reach(datagrams, walk->reach, receive);
	if (!walk->reach) {
		xt_matching_unlinked(matching, receive, receive->bytes, XT_UNLINKED_NOT_RECORDED);
		return;
	}

	struct held *send = datagrams->sends.held[choose_send(datagrams, walk, receive)];
	const struct xt_run_losses *losses = &matching->losses[send->sock.run];
	bool may_lack_twin = losses->has_any && losses->first_time <= receive->time;
	const struct xt_link link = {
		&send->sock,
		receive,
		receive->bytes,
		.has_last_byte = true,
		.is_inferred = walk->is_doubtful || may_lack_twin,
		.candidates = datagrams->sends.events,
		.candidate_count = walk->reach,
	};
	send->is_linked |= !xt_sock_event_peeks(receive);
	xt_matching_link(matching, &link);
}

/* Link what can be, and let go of all but at most @kept of the newest sends, if they are unread. */
static size_t settle(struct xt_datagrams *datagrams, struct group *group, size_t kept)
{
	struct side *sends = &datagrams->sends;
	struct side *receives = &datagrams->receives;
	size_t unreceived = 0;

	split_by_direction(datagrams, group);

	struct walk walk =
		receives->count ? begin_walk(datagrams, group, kept) : (struct walk){ 0 };
	for (size_t i = 0; i < receives->count; i++) {
		link_receive(datagrams, &walk, receives->events[i]);
		free(receives->held[i]);
	}
	datagrams->held_count -= group->count;
	group->count = 0;
	group->newest = NULL;
	for (size_t i = 0; i < sends->count; i++) {
		struct held *send = sends->held[i];

		if (i >= walk.next && sends->count - i <= kept) {
			send->next = group->newest;
			group->newest = send;
			group->count++;
			continue;
		}
		unreceived += !send->is_linked;
		if (!send->is_linked)
			xt_matching_unlinked(datagrams->matching, &send->sock, send->sock.bytes,
					     XT_UNLINKED_NOT_RECORDED);
		free(send);
	}
	datagrams->held_count += group->count;
	return unreceived;
}

static size_t find_evicted_bit(const struct xt_route_key *key)
{
	return xt_route_key_hash(key, 0) % EVICTED_BITS;
}

/* Prefetch the next group to be evicted, which is cold by now. @group may be NULL. */
static void prefetch_events(const struct group *group)
{
	for (size_t i = 0; group && i < XT_COUNT(group->first_two); i++)
		xt_prefetch(group->first_two[i], sizeof(struct held));
}

static void make_space(struct xt_datagrams *datagrams)
{
	while (datagrams->held_count >= MAX_HELD || datagrams->routes.map.count == XT_MAX_ROUTES) {
		struct xt_route *idlest = TAILQ_FIRST(&datagrams->routes.by_use);
		size_t unreceived = settle(datagrams, (struct group *)idlest, 0);
		size_t bit = find_evicted_bit(&idlest->key);

		datagrams->matching->given_up += unreceived;
		if (unreceived)
			datagrams->evicted_unread[bit / 8] |= 1U << bit % 8;
		xt_route_table_remove(&datagrams->routes, idlest);
		prefetch_events((struct group *)TAILQ_FIRST(&datagrams->routes.by_use));
	}
}

static struct group *find_group(struct xt_datagrams *datagrams, const struct xt_sock_event *sock)
{
	const struct xt_route_key key = xt_sock_event_find_route(sock);
	struct group *group = (struct group *)xt_route_table_find(&datagrams->routes, &key);

	if (group)
		return group;

	size_t bit = find_evicted_bit(&key);
	group = (struct group *)xt_route_table_add(&datagrams->routes, &key, sizeof(*group));
	if (group && datagrams->matching->given_up)
		group->has_had_twins = datagrams->evicted_unread[bit / 8] >> bit % 8 & 1;
	return group;
}

void xt_datagrams_add(struct xt_datagrams *datagrams, const struct xt_sock_event *sock)
{
	make_space(datagrams);

	struct group *group = find_group(datagrams, sock);
	struct held *held = group ? malloc(sizeof(*held)) : NULL;
	if (!held) {
		datagrams->matching->oom = true;
		return;
	}
	*held = (struct held){ group->newest, false, *sock };
	group->newest = held;
	if (group->count < XT_COUNT(group->first_two))
		group->first_two[group->count] = held;
	datagrams->held_count++;
	if (++group->count < MAX_IN_GROUP)
		return;
	group->has_had_twins = true;
	settle(datagrams, group, MAX_IN_GROUP / 2);
}

void xt_datagrams_finish(struct xt_datagrams *datagrams)
{
	if (!datagrams)
		return;
	while (datagrams->routes.map.count) {
		struct xt_route *idlest = TAILQ_FIRST(&datagrams->routes.by_use);

		settle(datagrams, (struct group *)idlest, 0);
		xt_route_table_remove(&datagrams->routes, idlest);
	}
	xt_hash_map_release(&datagrams->routes.map);
	free(datagrams);
}
