/* The agent's own events, which it writes as any program would: a mark, and those of breakpoints.
 */
#pragma once

#include "guest-agent/agent/config.h"
#include "guest-agent/lib/include/xentrail/tracepoint.h"

void xt_own_events_register(const struct xt_config *config, struct xentrail_provider *provider);
void xt_own_event_write(const struct xentrail_event *event, struct xt_span payload);

/* Returns whether any session took it. @text fits an event. */
bool xt_mark(const struct xt_config *config, const char *text);
