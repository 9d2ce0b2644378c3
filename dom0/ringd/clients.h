/*
 * The owner's clients: the sessions that share the rings
 *
 * This is what the owner decides, in clients.c and passes.c; owner.c is how it waits and listens.
 * Nothing here waits for a session, so one that is slow, stopped or dead costs the others nothing.
 */
#pragma once

#include "dom0/ringd/client.h"
#include "dom0/ringd/health.h"

/* Fill in the first two, and zero the rest. */
struct xt_clients {
	struct xt_log *log;
	int lock_fd;

	struct xt_tracing tracing;
	struct xt_health health;
	struct xt_client *all[XT_MAX_SESSIONS];
	size_t count;
	bool leaves_on;
	struct xt_demand left_on; /* what the sessions that gave -x wanted */
	bool demand_has_changed;  /* since the last check */
	bool has_seen_rival;
	uint64_t passed_ns;
	uint64_t checked_ns;
	uint64_t defended_tsc; /* Xen's masks were still ours at this time */
};

/* It takes over @fds, as xt_client_create() does. The first client takes the rings. */
int xt_clients_join(struct xt_clients *clients, int socket, const struct xt_request *request,
		    int fds[XT_CONTROL_MAX_FDS], struct xt_welcome *welcome, struct xt_error *err);

/*
 * Give the client on @socket its last records and let it go; -ENOENT if there is none. The
 * last one gives the rings back. It has left even if that fails.
 */
int xt_clients_leave(struct xt_clients *clients, int socket, struct xt_error *err);

/* Give the client on @socket other domains. After a failure it has to leave. */
int xt_clients_choose(struct xt_clients *clients, int socket, const struct xt_domain_set *domains,
		      struct xt_error *err);

/* When xt_clients_work() is next due, if no interrupt comes first. */
uint64_t xt_clients_deadline_ns(const struct xt_clients *clients);

/* Drain the rings. After a failure, every client has to leave. */
int xt_clients_work(struct xt_clients *clients, struct xt_error *err);

/* Bring the flight recorders up to this moment. */
void xt_clients_sync(struct xt_clients *clients);

/* Bring the shared ring of the client on @socket up to this moment, without waiting for Xen. */
struct xt_drained xt_clients_drain(struct xt_clients *clients, int socket);

/* Give the client on @socket the samples in the file @fd, as xt_drain_add_samples() does. */
void xt_clients_add_samples(struct xt_clients *clients, int socket, int fd);

/* If an owner was killed and none of its clients has come to us, put Xen back as it was. */
void xt_clients_tidy(struct xt_clients *clients);
