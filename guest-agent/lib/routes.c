#include "guest-agent/lib/routes.h"

#include <stdlib.h>

static void dispose(struct xt_retiree *retiree)
{
	free(retiree);
}

static void publish(struct xentrail_event *event, struct xentrail_routes *routes)
{
	struct xentrail_routes *old = event->routes;

	__atomic_store_n(&event->routes, routes, __ATOMIC_SEQ_CST);
	if (old)
		xt_rcu_retire(&old->retiree);
}

bool xt_routes_add(struct xentrail_event *event, const struct xt_app_ring *ring, uint16_t class)
{
	const struct xentrail_routes *old = event->routes;
	uint32_t old_count = old ? old->count : 0;
	struct xentrail_routes *routes =
		malloc(sizeof(*routes) + (old_count + 1) * sizeof(*routes->list));

	if (!routes)
		return false;
	*routes = (struct xentrail_routes){ .retiree.dispose = dispose };
	for (uint32_t i = 0; i < old_count; i++) {
		if (old->list[i].ring)
			routes->list[routes->count++] = old->list[i];
	}
	routes->list[routes->count++] = (struct xt_route){ ring, class };
	publish(event, routes);
	return true;
}

/* In place, so that it cannot fail. */
static void remove_from(struct xentrail_event *event, const struct xt_app_ring *ring)
{
	struct xentrail_routes *routes = event->routes;
	bool has_other = false;

	for (uint32_t i = 0; ring && routes && i < routes->count; i++) {
		if (routes->list[i].ring == ring)
			__atomic_store_n(&routes->list[i].ring, NULL, __ATOMIC_SEQ_CST);
		has_other |= routes->list[i].ring != NULL;
	}
	if (routes && !has_other)
		publish(event, NULL);
}

void xt_routes_remove(struct xentrail_provider *provider, const struct xt_app_ring *ring)
{
	for (uint32_t i = 0; i < provider->event_count; i++)
		remove_from(&provider->events[i], ring);
}
