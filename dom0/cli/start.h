/* Starting and stopping sessions, for the commands that do so besides `start` and `stop`. */
#pragma once

#include "dom0/cli/console.h"

/* Have the daemon run a command, and print @name or its id. @kind is as in proto.h. */
int xt_start_order(const char *kind, char *const *words, size_t count, const char *name,
		   struct xt_console *console);

int xt_stop_sessions(const char **words, size_t count, struct xt_console *console);
