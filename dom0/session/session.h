/*
 * A session: one capture, from its options to its summary
 *
 *   owner process                     this process
 *   rings -> filter -> shared ring -> sink's thread -> output
 *                                     domain watcher's thread -> metadata
 *                                     main thread: the loop, and the connection to the owner
 *
 * It takes over the process's signals, so a process runs one session and then exits.
 */
#pragma once

#include "dom0/session/options.h"
#include "dom0/xen/log.h"

struct xt_session_hooks {
	void (*started)(void *context, const struct xt_cpuset *cpus); /* or NULL */
	/* As recording begins, at intervals, and with a NULL line as it ends. */
	void (*progress)(void *context, const char *line);
	void (*stopped)(void *context); /* or NULL */
	void *context;
	uint64_t progress_interval_ns; /* 0 for often enough for a terminal */
};

/*
 * Every failure is logged. Returns 0 or a negative errno. If a thread stays blocked for good,
 * it ends the process instead, with status 0 or 1.
 */
int xt_session_run(const struct xt_session_options *options, const struct xt_session_hooks *hooks,
		   struct xt_log *log);
