/*
 * The listener: the library's one thread, which keeps a connection to each session
 *
 * It has every signal blocked, and its own table of descriptors. So a daemon that closes all its
 * files does not close ours, no child inherits them, and exec closes them.
 */
#pragma once

#include <pthread.h>
#include <sys/socket.h>

#include "guest-agent/lib/session_conn.h"

/* The lock guards all the rest, and every event's routes. */
struct xt_library {
	pthread_mutex_t lock;
	struct xentrail_provider *providers;
	uint64_t last_serial;
	char *dirs; /* besides the usual one; or NULL */

	pthread_t thread;
	bool has_thread;
	bool is_listening; /* from the thread's start until it ends, or finds that it cannot */
	bool must_end;
	bool is_forking; /* a new child waits for its sessions */
	struct sockaddr_un notify_socket;
	socklen_t notify_socket_len;
	struct xt_session_conn *conns;

	/* The sessions have answered for the providers up to this one. */
	uint64_t settled_serial;
	pthread_cond_t has_settled;
};

/* The caller holds the lock for these two. The second lets go of it while it waits. */
void xt_listener_start(struct xt_library *library);
void xt_listener_await(struct xt_library *library);

void xt_listener_end(struct xt_library *library);
