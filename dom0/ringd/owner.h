/*
 * The rings' owner
 *
 * Xen's rings allow one reader, so one process reads them for all sessions. It is a process of
 * its own, which the first session forks, and which exits when the last has left. So a session can
 * end, be stopped or be killed without the others noticing, and tracing goes off even after
 * SIGKILL. If the owner is killed, the sessions start another.
 * `xentrail home` keeps it alive between sessions, while it holds nothing of Xen.
 */
#pragma once

#include "formats/base/error.h"

/* Start an owner with @listener and @lock (see control.h). Returns its pid or -errno. */
int xt_owner_spawn(int listener, int lock, bool has_threads, struct xt_error *err);

/* A program that starts sessions must ask this first, and if so run xt_owner_main(). */
bool xt_owner_is_called(char **argv);
int xt_owner_main(void);
