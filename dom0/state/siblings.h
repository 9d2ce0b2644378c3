/*
 * Core scheduling: each switch on the CPU that it concerns
 *
 * With sched-gran=core a core's threads switch together, and whichever comes last logs the changes
 * of all. Xen numbers a core's CPUs in a row, and runs a unit's first vCPU on the first of them,
 * its second on the second, and so on. So the vCPU in a record tells which sibling is meant. This
 * moves those records there, says who runs at every event, and spreads a gap over the whole core.
 */
#pragma once

#include "dom0/state/event.h"
#include "formats/base/cpuset.h"

struct xt_siblings;

/* NULL means no memory. */
struct xt_siblings *xt_siblings_create(size_t host_count, xt_event_handler *deliver, void *context);
void xt_siblings_destroy(struct xt_siblings *siblings); /* accepts NULL */

/* @count CPUs switch together. It borrows @cpus. Returns 0 or -ENOMEM. */
int xt_siblings_add_host(struct xt_siblings *siblings, size_t host, uint32_t count,
			 const struct xt_cpuset *cpus);

/* An xt_event_handler, for events in time order. */
void xt_siblings_follow(void *context, const struct xt_event *event);
