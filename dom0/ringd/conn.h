/* A session's connection to the rings' owner, which it starts if there is none. */
#pragma once

#include <sys/types.h>

#include "dom0/ringd/control.h"

/* Fill in the first group. */
struct xt_ringd_conn {
	struct xt_request request;
	int shm_fd;
	int event_fd; /* or -1 */
	struct xt_notes notes;
	bool only_keeps;  /* the owner alive: there is no request, shared ring or eventfd */
	bool has_threads; /* this process, already as it first joins */

	int socket; /* -1 unless we are a client */
	struct xt_welcome welcome;
	pid_t child;	  /* an owner that we started, or 0 */
	bool has_drained; /* SYNCED has come; the client clears this */
	struct xt_drained drained;
};

int xt_ringd_conn_join(struct xt_ringd_conn *conn, struct xt_error *err);

/*
 * Call when conn->socket is readable. If the owner has died we join or start the next, and the
 * socket changes. After a failure we are a client no longer.
 */
int xt_ringd_conn_listen(struct xt_ringd_conn *conn, struct xt_error *err);

/* Change the domains of a request that has XT_REQUEST_FILTER. It never waits. */
void xt_ringd_conn_choose(struct xt_ringd_conn *conn, const struct xt_domain_set *domains);

/*
 * Have @records put into the shared ring, and release them. It never waits. What the owner is too
 * busy for is dropped, and a reader then finds that no period covers that time.
 */
void xt_ringd_conn_send_samples(struct xt_ringd_conn *conn, struct xt_buffer records);

/* Afterwards the shared ring has all that it will get. */
int xt_ringd_conn_leave(struct xt_ringd_conn *conn, struct xt_error *err);
