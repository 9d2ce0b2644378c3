/* `xentrail-agent mark`: one event, written as any program would write it. */
#pragma once

#include "guest-agent/agent/config.h"

/* Returns whether any session took it. @text fits an event. */
bool xt_mark(const struct xt_config *config, const char *text);
