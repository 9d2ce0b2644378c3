/* The viewer's server: one thread, which waits for nothing but poll(). */
#pragma once

#include "dom0/view/api.h"
#include "dom0/view/guard.h"

struct xt_server;

/* It takes over @socket, and borrows the others. */
int xt_server_create(struct xt_viewer *viewer, const struct xt_guard *guard, int socket,
		     struct xt_server **out, struct xt_error *err);
void xt_server_destroy(struct xt_server *server); /* accepts NULL */

/* Wait for something to do, and do it. Returns false once @stop_fd is readable. */
bool xt_server_take_turn(struct xt_server *server, int stop_fd);
