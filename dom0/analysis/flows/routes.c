#include "dom0/analysis/flows/routes.h"

#include <errno.h>
#include <stdlib.h>

#include "formats/base/clock.h"

enum {
	BUCKETS = 2 * XT_MAX_ROUTES,
	NEIGHBOURS = 8,
};

static uint64_t mix(uint64_t hash, uint64_t word)
{
	hash = (hash ^ word) * 0x9e3779b97f4a7c15;
	hash = (hash ^ hash >> 32) * 0xd6e8feb86659fd93;
	return hash ^ hash >> 32;
}

uint64_t xt_route_key_hash(const struct xt_route_key *key, uint64_t seed)
{
	return mix(mix(mix(mix(seed, key->scope), key->from), key->to), key->content);
}

static uint64_t hash_address(const char *address, uint16_t port)
{
	uint64_t hash = port;

	for (size_t left = strlen(address); left;) {
		size_t len = xt_min(left, sizeof(hash));
		uint64_t word = 0;

		memcpy(&word, address, len);
		hash = mix(mix(hash, 0), word);
		address += len;
		left -= len;
	}
	return hash;
}

static bool is_loopback(const char *address)
{
	return strncmp(address, "127.", strlen("127.")) == 0 || strcmp(address, "::1") == 0;
}

struct xt_route_key xt_end_find_route(const struct xt_end *end)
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
	if (xt_end_is_datagram(end))
		key.content = (uint64_t)end->bytes << 32 | end->hash;
	/* A stream has one sender, which the receiver may no longer know once it has closed. */
	if (end->protocol == XT_SOCKET_UNIX_STREAM)
		key.from = 0;
	return key;
}

int xt_route_table_init(struct xt_route_table *routes)
{
	*routes = (struct xt_route_table){ calloc(BUCKETS, sizeof(struct xt_route *)),
					   xt_monotonic_ns() };
	TAILQ_INIT(&routes->by_use);
	return routes->buckets ? 0 : -ENOMEM;
}

void xt_route_table_release(struct xt_route_table *routes)
{
	free(routes->buckets);
}

static struct xt_route **find_bucket(const struct xt_route_table *routes,
				     const struct xt_route_key *key)
{
	struct xt_route_key coarse = *key;

	/* TCP's neighbours are looked for together, so it is quicker if they lie together. */
	if (key->scope == XT_SOCKET_TCP) {
		coarse.from /= NEIGHBOURS;
		coarse.to /= NEIGHBOURS;
	}
	return &routes->buckets[xt_route_key_hash(&coarse, routes->seed) % BUCKETS];
}

struct xt_route *xt_route_table_find(struct xt_route_table *routes, const struct xt_route_key *key)
{
	struct xt_route *route = *find_bucket(routes, key);

	while (route && memcmp(&route->key, key, sizeof(*key)) != 0)
		route = route->next_in_bucket;
	if (route) {
		TAILQ_REMOVE(&routes->by_use, route, by_use);
		TAILQ_INSERT_TAIL(&routes->by_use, route, by_use);
	}
	return route;
}

struct xt_route *xt_route_table_add(struct xt_route_table *routes, const struct xt_route_key *key,
				    size_t bytes)
{
	struct xt_route **bucket = find_bucket(routes, key);
	struct xt_route *route = calloc(1, bytes);

	if (!route)
		return NULL;
	route->key = *key;
	route->next_in_bucket = *bucket;
	*bucket = route;
	TAILQ_INSERT_TAIL(&routes->by_use, route, by_use);
	routes->count++;
	return route;
}

void xt_route_table_remove(struct xt_route_table *routes, struct xt_route *route)
{
	struct xt_route **place = find_bucket(routes, &route->key);

	while (*place != route)
		place = &(*place)->next_in_bucket;
	*place = route->next_in_bucket;
	TAILQ_REMOVE(&routes->by_use, route, by_use);
	routes->count--;
	free(route);
}
