/* HAProxy's runtime API: one entry of a map, from a user to a server. */
#pragma once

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
