/*
 * A route: a balancer sends all of one user's requests to one server, and perhaps no others
 *
 * A balancer remembers that, however we end. So each route is first written to a file, which its
 * process keeps locked. Whoever finds one unlocked takes the route away: at once, a child that
 * waits for that lock; or, if that was killed too, the next `xentrail break`.
 */
#pragma once

#include "formats/base/error.h"

/* Fill in the first group, with either the first two or the hook. The texts are borrowed. */
struct xt_lb_route {
	const char *haproxy;
	const char *map;
	const char *hook; /* is run as: HOOK add|remove|drain|undrain USER SERVER */
	const char *user;
	const char *server;
	bool drains; /* the other users from that server */

	char *backends; /* of HAProxy, in which the drain is ours to make and to end; or NULL */
	bool is_claimed;
	int file;
};

/* Refuse if the user has another, and else write it down. It forks, so there must be no threads. */
int xt_lb_route_claim(struct xt_lb_route *route, struct xt_error *err);

/* Also to renew it. Returns 1 if some backend has no other server for them, 0, or an error. */
int xt_lb_route_drain(const struct xt_lb_route *route, struct xt_error *err);

int xt_lb_route_open(const struct xt_lb_route *route, struct xt_error *err);

/* HAProxy forgets it when it reloads. Returns 1 if it had to be made again, 0, or an error. */
int xt_lb_route_renew(const struct xt_lb_route *route, struct xt_error *err);

/* It stays as long as another breakpoint has the same. It accepts one that is not claimed. */
int xt_lb_route_close(struct xt_lb_route *route, struct xt_error *err);

/* Take away those of processes that have died, with a note for each. */
void xt_lb_routes_sweep(const struct xt_notes *notes);
