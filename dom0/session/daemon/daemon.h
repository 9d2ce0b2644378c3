/*
 * The daemon: `xentrail home`
 *
 * It keeps the rings' owner alive, and runs a session as its child for each order (job.h). No
 * record passes through it, so its death loses none. It takes over the process's signals.
 */
#pragma once

#include "dom0/xen/log.h"

struct xt_daemon;

/* Afterwards orders can arrive. Close it after a failure too. */
int xt_daemon_open(struct xt_log *log, struct xt_daemon **out, struct xt_error *err);

/* Serve until a signal, and then end the sessions. Returns whether all of those ended well. */
bool xt_daemon_run(struct xt_daemon *daemon);

void xt_daemon_close(struct xt_daemon *daemon);
