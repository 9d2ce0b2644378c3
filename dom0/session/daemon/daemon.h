/*
 * The daemon: `xentrail home`
 *
 * It keeps the rings' owner alive, and runs a session as its child for each request (job.h). No
 * record passes through it, so its death loses none. It takes over the process's signals.
 */
#pragma once

#include "dom0/xen/log.h"

/*
 * Serve until a signal, and then end the sessions. Every failure is logged. Returns whether all
 * ended well. With @in_background it forks, and returns in the parent too, once the child is ready.
 */
bool xt_daemon_run(const char *ready_path, bool in_background, struct xt_log *log);
