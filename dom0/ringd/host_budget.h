/* The memory budget of the running host, for a client that is about to join the owner. */
#pragma once

#include "dom0/collect/budget.h"
#include "dom0/xen/xen.h"

/*
 * The client will trace @cpus, and ask for buffers of @pages. Its shared ring will be in @dir or,
 * if that is NULL, in plain memory.
 */
int xt_budget_measure(struct xt_budget *budget, struct xt_xen *xen, const struct xt_cpuset *cpus,
		      uint32_t pages, const char *dir, struct xt_error *err);
