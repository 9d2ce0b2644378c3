/*
 * Lives: when a host's domains did not exist
 *
 * Xen makes a vCPU offline, and leaves it so as its domain ends. So its records alone would make a
 * domain offline from the start of the trace until it first runs, and from its shutdown for ever.
 * Records of creation and destruction say when it existed, and else the collector's times do. A
 * capture that has neither cannot tell a pause that reaches one of its ends from an absence.
 */
#pragma once

#include "dom0/trace/host.h"

/* Fill in the absences of @host, which has its place on the timeline. Returns 0 or -ENOMEM. */
int xt_lives_gather(struct xt_traced_host *host);
