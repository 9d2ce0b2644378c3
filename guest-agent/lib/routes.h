/* An event's routes: the rings that it is written to. Changing them needs the library's lock. */
#pragma once

#include "guest-agent/lib/include/xentrail/tracepoint.h"
#include "guest-agent/lib/rcu.h"
#include "guest-agent/lib/ring.h"

struct xentrail_routes {
	struct xt_retiree retiree;
	uint32_t count;
	struct xt_route {
		const struct xt_app_ring *ring; /* it alone can change: to NULL */
		uint16_t class;
	} list[];
};

/* False is no memory. */
bool xt_routes_add(struct xentrail_event *event, const struct xt_app_ring *ring, uint16_t class);

/* With NULL, remove all. */
void xt_routes_remove(struct xentrail_provider *provider, const struct xt_app_ring *ring);
