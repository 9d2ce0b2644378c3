#include "dom0/analysis/flows/routes.h"

#include <stdlib.h>

#define MAP_KEY(key) XT_HASH_KEY((key)->scope, (key)->from, (key)->to, (key)->content)

uint64_t xt_route_key_hash(const struct xt_route_key *key, uint64_t seed)
{
	return xt_hash_map_hash(&(struct xt_hash_map){ .seed = seed }, MAP_KEY(key));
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

struct xt_route_key xt_sock_event_find_route(const struct xt_sock_event *sock)
{
	uint64_t own = sock->socket;
	uint64_t other = sock->peer;
	uint64_t scope = 0;

	if (sock->protocol == XT_SOCKET_UDP) {
		own = hash_address(sock->local, sock->local_port);
		other = hash_address(sock->remote, sock->remote_port);
		if (is_loopback(sock->local) || is_loopback(sock->remote))
			scope = 1 + ((uint64_t)sock->host << 16 | sock->who.domain);
	} else if (sock->protocol != XT_SOCKET_TCP) {
		scope = sock->run;
	}

	struct xt_route_key key = { scope << 8 | sock->protocol, sock->is_receive ? other : own,
				    sock->is_receive ? own : other };
	if (xt_sock_event_is_datagram(sock))
		key.content = (uint64_t)sock->bytes << 32 | sock->hash;
	/* A stream has one sender, which the receiver may no longer know once it has closed. */
	if (sock->protocol == XT_SOCKET_UNIX_STREAM)
		key.from = 0;
	return key;
}

uint64_t xt_sock_event_hash_side(const struct xt_sock_event *sock, enum xt_route_side side)
{
	struct xt_route_key key = xt_sock_event_find_route(sock);

	/* A TCP socket is sure only of its own origin. */
	if (sock->protocol == XT_SOCKET_TCP)
		key = (struct xt_route_key){
			.from = (uint32_t)(side == XT_OWN_SIDE
						   ? sock->socket
						   : sock->peer + (side == XT_PEER_SIDE_SLIPPED))
		};
	return xt_route_key_hash(&key, sock->is_receive == (side == XT_OWN_SIDE)) % XT_SIDE_HASHES;
}

struct xt_route *xt_route_table_find(struct xt_route_table *routes, const struct xt_route_key *key)
{
	const union xt_hash_value *found = xt_hash_map_find(&routes->map, MAP_KEY(key));
	struct xt_route *route = found ? found->pointer : NULL;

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

	if (!route || !xt_hash_map_add(&routes->map, MAP_KEY(key),
				       (union xt_hash_value){ .pointer = route })) {
		free(route);
		return NULL;
	}
	route->key = *key;
	routes->route_bytes = bytes;
	TAILQ_INSERT_TAIL(&routes->by_use, route, by_use);
	return route;
}

void xt_route_table_remove(struct xt_route_table *routes, struct xt_route *route)
{
	xt_hash_map_remove(&routes->map, MAP_KEY(&route->key));
	TAILQ_REMOVE(&routes->by_use, route, by_use);
	free(route);

	/* When the table is full, routes are evicted one after another, and are cold by then. */
	const struct xt_route *idlest = TAILQ_FIRST(&routes->by_use);
	if (idlest) {
		xt_hash_map_prefetch(&routes->map, MAP_KEY(&idlest->key));
		xt_prefetch(TAILQ_NEXT(idlest, by_use), routes->route_bytes);
	}
}
