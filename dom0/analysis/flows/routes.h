/*
 * Routes: a table of what the matcher knows of each way that data takes
 *
 * It holds a fixed number, so that memory does not grow with a trace. Its user makes room by
 * removing the route that has been idle for longest.
 */
#pragma once

#include <sys/queue.h>

#include "dom0/analysis/flows/sock_event.h"
#include "formats/base/hash_map.h"

struct xt_route_key {
	uint64_t scope; /* the protocol, and where the rest has its meaning */
	uint64_t from;
	uint64_t to;
	uint64_t content;
};

/* The first member of its user's structure. */
struct xt_route {
	struct xt_route_key key;
	TAILQ_ENTRY(xt_route) by_use;
};

/* Zero it, and initialise its list. Release its map once it is empty. */
struct xt_route_table {
	struct xt_hash_map map;
	size_t route_bytes;
	TAILQ_HEAD(, xt_route) by_use; /* the idlest first */
};

enum {
	XT_MAX_ROUTES = 1 << 16,
	XT_SIDE_HASHES = 1 << 23,
};

enum xt_route_side {
	XT_OWN_SIDE,
	XT_PEER_SIDE,
	XT_PEER_SIDE_SLIPPED, /* TCP may have its peer's origin one too low */
};

/* Finding one counts as using it. */
struct xt_route *xt_route_table_find(struct xt_route_table *routes, const struct xt_route_key *key);

/* A zeroed structure of @bytes, or NULL for want of memory. */
struct xt_route *xt_route_table_add(struct xt_route_table *routes, const struct xt_route_key *key,
				    size_t bytes);
void xt_route_table_remove(struct xt_route_table *routes, struct xt_route *route); /* and free it */

/* @start may be NULL. */
static inline void xt_prefetch(const void *start, size_t bytes)
{
	const size_t cache_line_bytes = 64;

	for (size_t offset = 0; start && offset < bytes; offset += cache_line_bytes)
		__builtin_prefetch((const char *)start + offset);
}

uint64_t xt_route_key_hash(const struct xt_route_key *key, uint64_t seed);

/* The way that @sock's data takes, which the other end names alike. For TCP, see socket.h. */
struct xt_route_key xt_sock_event_find_route(const struct xt_sock_event *sock);

/* A number below XT_SIDE_HASHES for all the sends, or all the receives, on @sock's route. */
uint64_t xt_sock_event_hash_side(const struct xt_sock_event *sock, enum xt_route_side side);
