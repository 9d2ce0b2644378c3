/* Pings, for agents that have no page to show that they live: see formats/wire/keys.h. */
#pragma once

#include "dom0/xen/guests.h"

/* Ping all such agents in @list at once, and mark those that do not answer within seconds. */
void xt_agent_ping_all(struct xt_guests *guests, struct xt_guest *list, size_t count);
