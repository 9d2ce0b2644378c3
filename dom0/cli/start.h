/* Starting and stopping sessions, for the commands that do so besides `start` and `stop`. */
#pragma once

#include "dom0/cli/arguments.h"
#include "dom0/session/list.h"

/* Have the daemon run a command, and print @name or its id. @kind is as in proto.h. */
int xt_start_session(const char *kind, char *const *words, size_t count, const char *name,
		     struct xt_console *console);

/* As xt_sessions_stop(), and print how each ended. */
int xt_stop_sessions(const struct xt_session_list *listing, const struct xt_texts *words,
		     struct xt_console *console);
