/* A program's connection to one session. Nothing here waits, and all needs the library's lock. */
#pragma once

#include <sys/un.h>

#include "guest-agent/lib/protocol.h"
#include "guest-agent/lib/routes.h"

/* What the library keeps in a provider's state. */
enum {
	XT_PROVIDER_USERS,
	XT_PROVIDER_SERIAL, /* it rises along their list, from 1 */
};

struct xt_session_conn {
	struct xt_retiree retiree;
	struct xt_session_conn *next;
	struct sockaddr_un address;
	int socket;
	struct xt_app_ring ring; /* it has no memory until an event is wanted */

	/* All before this event of this provider has been answered. */
	uint64_t serial;
	uint32_t first_event;
	bool is_offering;
	uint32_t offered_count;
	uint16_t offer_flags; /* flags for the next offer */
};

/* NULL if nobody whom we trust listens there. */
struct xt_session_conn *xt_session_conn_open(const struct sockaddr_un *address);

/* Take an answer if one has come, and make the next offer. Returns false if the session is over. */
bool xt_session_conn_step(struct xt_session_conn *conn, struct xentrail_provider *providers);

/* It leaves the socket to the caller, since the child of a fork has none. */
void xt_session_conn_retire(struct xt_session_conn *conn, struct xentrail_provider *providers);
