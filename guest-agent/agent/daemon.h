/* The daemon: it announces itself in xenstore, and starts a process for each call from home. */
#pragma once

#include "guest-agent/agent/config.h"

/* It returns when a signal has ended it. @ready_path, unless NULL, gets its process id. */
int xt_daemon_run(const struct xt_config *config, const char *ready_path,
		  const struct xt_notes *notes, struct xt_error *err);
