/*
 * A channel through xenstore, for a guest that cannot grant pages
 *
 *   DIR/agent/status   DIR/agent/0 to 15   The agent writes these, and home watches them.
 *   DIR/home/status    DIR/home/0 to 3     The other way round.
 *
 * Chunk N (see chunks.h) goes into key N modulo the number of keys, once the reader's status says
 * that it has taken the one before it there. The agent makes all the keys, so they count against
 * its guest's quota, and go with it.
 *
 * A key outlives the process that wrote it. When a run's process ends, the agent removes DIR.
 * Nothing does that for home, so its status has a heartbeat, without which the agent closes.
 *
 * A call to xenstore can wait for ever. So a thread of the channel's own makes the calls, and its
 * user has one end of a socket pair.
 */
#pragma once

#include "formats/wire/channel.h"

/* Below DIR. The agent writes it last. */
#define XT_XS_TRANSPORT_KEY "agent/status"

struct xs_handle;

/* Each takes over @store, which may be NULL, and returns 0, or -1 with errno set. */
int xt_xs_transport_serve(struct xs_handle *store, const char *dir, uint32_t home,
			  struct xt_transport *transport);
int xt_xs_transport_connect(struct xs_handle *store, const char *dir,
			    struct xt_transport *transport);

/*
 * On x86, Xen maps a PVH or HVM domain's own grant by moving the page, and so takes it from under
 * the kernel. An agent in such a home must use this channel, and grant nothing.
 */
bool xt_can_map_own_grants(void);
