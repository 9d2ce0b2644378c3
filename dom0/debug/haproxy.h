/* HAProxy's runtime API: one entry of a map, from a user to a server; and draining that server. */
#pragma once

#include "formats/base/buffer.h"
#include "formats/base/error.h"

/* Whether its command line would take @word as one word, and as nothing more. */
int xt_haproxy_check_word(const char *word, struct xt_error *err);

/* Each of these takes a path, or HOST:PORT, and returns -ECONNREFUSED if nothing listens there. */
int xt_haproxy_check_server(const char *socket, const char *server, struct xt_error *err);

struct xt_haproxy_entry {
	char server[128]; /* empty if the user has none */
};

int xt_haproxy_look_up(const char *socket, const char *map, const char *user,
		       struct xt_haproxy_entry *entry, struct xt_error *err);

/* With no @server, remove the entry. */
int xt_haproxy_change(const char *socket, const char *map, const char *user, const char *server,
		      struct xt_error *err);

/* Append the backends in which @server takes new clients, each with a space after it. */
int xt_haproxy_list_backends(const char *socket, const char *server, struct xt_buffer *backends,
			     struct xt_error *err);

/*
 * Drain @server in those of @backends that have another server up, and end its drain in the rest,
 * or without @drains in all. One that is under maintenance stays so. Returns in how many it is left
 * as the only server, or an error.
 */
int xt_haproxy_drain(const char *socket, const char *server, const char *backends, bool drains,
		     struct xt_error *err);
