#include "dom0/analysis/flows/routes.h"

#include <errno.h>
#include <stdlib.h>

#include "formats/base/clock.h"

enum {
	SLOTS = 2 * XT_MAX_ROUTES,
	NEIGHBOURS = 8,
};

/* Most searches find nothing, and read only the tags, which stay in the CPU's cache. */
struct xt_route_slots {
	uint8_t tags[SLOTS]; /* from the hash; 0 if the slot is free */
	uint32_t homes[SLOTS];
	struct xt_route *routes[SLOTS];
};

uint64_t xt_route_key_hash(const struct xt_route_key *key, uint64_t seed)
{
	return XT_DIGEST(seed, key->scope, key->from, key->to, key->content);
}

static uint64_t hash_address(const char *address, uint16_t port)
{
	uint64_t hash = port;

	for (size_t left = strlen(address); left;) {
		size_t len = xt_min(left, sizeof(hash));
		uint64_t word = 0;

		for (size_t i = 0; i < len; i++)
			word = word << 8 | (uint8_t)*address++;
		hash = xt_hash_word(xt_hash_word(hash, 0), word);
		left -= len;
	}
	return hash;
}

static bool is_loopback(const char *address)
{
	return strncmp(address, "127.", strlen("127.")) == 0 || strcmp(address, "::1") == 0;
}

struct xt_route_key xt_sock_event_find_route(const struct xt_sock_event *end)
{
	uint64_t own = end->socket;
	uint64_t other = end->peer;
	uint64_t place = 0;

	if (end->protocol == XT_SOCKET_UDP) {
		own = hash_address(end->local, end->local_port);
		other = hash_address(end->remote, end->remote_port);
		if (is_loopback(end->local) || is_loopback(end->remote))
			place = 1 + ((uint64_t)end->host << 16 | end->who.domain);
	} else if (end->protocol != XT_SOCKET_TCP) {
		place = end->run;
	}

	struct xt_route_key key = { place << 8 | end->protocol, end->is_receive ? other : own,
				    end->is_receive ? own : other };
	if (xt_sock_event_is_datagram(end))
		key.content = (uint64_t)end->bytes << 32 | end->hash;
	/* A stream has one sender, which the receiver may no longer know once it has closed. */
	if (end->protocol == XT_SOCKET_UNIX_STREAM)
		key.from = 0;
	return key;
}

uint64_t xt_sock_event_hash_side(const struct xt_sock_event *end, enum xt_route_side side)
{
	struct xt_route_key key = xt_sock_event_find_route(end);

	/* A TCP socket is sure only of its own origin. */
	if (end->protocol == XT_SOCKET_TCP)
		key = (struct xt_route_key){
			.from = (uint32_t)(side == XT_OWN_SIDE
						   ? end->socket
						   : end->peer + (side == XT_PEER_SIDE_SLIPPED))
		};
	return xt_route_key_hash(&key, end->is_receive == (side == XT_OWN_SIDE)) % XT_SIDE_HASHES;
}

int xt_route_table_init(struct xt_route_table *routes)
{
	*routes = (struct xt_route_table){ calloc(1, sizeof(struct xt_route_slots)),
					   xt_monotonic_ns() };
	TAILQ_INIT(&routes->by_use);
	return routes->slots ? 0 : -ENOMEM;
}

void xt_route_table_release(struct xt_route_table *routes)
{
	free(routes->slots);
}

static uint64_t hash_key(const struct xt_route_table *routes, const struct xt_route_key *key)
{
	struct xt_route_key coarse = *key;

	/* TCP's neighbours are looked for together, so it is quicker if they lie together. */
	if (key->scope == XT_SOCKET_TCP) {
		coarse.from /= NEIGHBOURS;
		coarse.to /= NEIGHBOURS;
	}
	return xt_route_key_hash(&coarse, routes->seed);
}

static uint8_t make_tag(uint64_t hash)
{
	return hash >> 56 ?: 1;
}

/* The slot that has @key, or else the free one where it belongs. */
static size_t find_slot(const struct xt_route_slots *slots, const struct xt_route_key *key,
			uint64_t hash)
{
	size_t at = hash % SLOTS;

	while (slots->tags[at] && (slots->tags[at] != make_tag(hash) ||
				   memcmp(&slots->routes[at]->key, key, sizeof(*key)) != 0))
		at = (at + 1) % SLOTS;
	return at;
}

struct xt_route *xt_route_table_find(struct xt_route_table *routes, const struct xt_route_key *key)
{
	size_t at = find_slot(routes->slots, key, hash_key(routes, key));
	struct xt_route *route = routes->slots->tags[at] ? routes->slots->routes[at] : NULL;

	if (route) {
		TAILQ_REMOVE(&routes->by_use, route, by_use);
		TAILQ_INSERT_TAIL(&routes->by_use, route, by_use);
	}
	return route;
}

struct xt_route *xt_route_table_add(struct xt_route_table *routes, const struct xt_route_key *key,
				    size_t bytes)
{
	struct xt_route *route = calloc(1, bytes);

	if (!route)
		return NULL;
	route->key = *key;
	route->hash = hash_key(routes, key);

	size_t at = find_slot(routes->slots, key, route->hash);
	routes->slots->tags[at] = make_tag(route->hash);
	routes->slots->homes[at] = route->hash % SLOTS;
	routes->slots->routes[at] = route;
	TAILQ_INSERT_TAIL(&routes->by_use, route, by_use);
	routes->count++;
	routes->route_bytes = bytes;
	return route;
}

/* Those after it move up, if a search for them would otherwise end there. */
static void free_slot(struct xt_route_slots *slots, size_t hole)
{
	for (size_t at = (hole + 1) % SLOTS; slots->tags[at]; at = (at + 1) % SLOTS) {
		if ((at - slots->homes[at]) % SLOTS < (at - hole) % SLOTS)
			continue;
		slots->tags[hole] = slots->tags[at];
		slots->homes[hole] = slots->homes[at];
		slots->routes[hole] = slots->routes[at];
		hole = at;
	}
	slots->tags[hole] = 0;
}

/* When the table is full, the idlest go one after another, and have long left the cache. */
static void prefetch_idlest(const struct xt_route_table *routes)
{
	const struct xt_route *idlest = TAILQ_FIRST(&routes->by_use);
	const char *next = idlest ? (const char *)TAILQ_NEXT(idlest, by_use) : NULL;

	if (!next)
		return;
	__builtin_prefetch(&routes->slots->homes[idlest->hash % SLOTS]);
	__builtin_prefetch(&routes->slots->routes[idlest->hash % SLOTS]);
	__builtin_prefetch(&routes->slots->tags[idlest->hash % SLOTS]);
	xt_prefetch(next, routes->route_bytes);
}

void xt_route_table_remove(struct xt_route_table *routes, struct xt_route *route)
{
	free_slot(routes->slots, find_slot(routes->slots, &route->key, route->hash));
	TAILQ_REMOVE(&routes->by_use, route, by_use);
	routes->count--;
	free(route);
	prefetch_idlest(routes);
}
