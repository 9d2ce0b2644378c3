/* The agent proper: it shows its agent info, sleeps until home calls, and starts a process for each
 * call.
 */
#pragma once

#include "guest-agent/agent/config.h"

/* It returns when a signal has ended it. @ready_path, unless NULL, gets its process id. */
int xt_daemon_run(const struct xt_config *config, const char *ready_path,
		  const struct xt_notes *notes, struct xt_error *err);
