/*
 * The agent's processes
 *
 *   xentrail-agent        waits for calls; when a run's process dies, it removes that one's probes
 *     xentrail-run        one for each run; when the agent dies, it saves its data and stops
 *     xentrail-holder     the debug server, if breakpoints are allowed
 *     xentrail-warden     the clean-up process: it waits until all the others have exited
 *   xentrail-stale        keeps an event channel from before a restore open; see vchan.c
 *
 * Probes in tracefs outlive the process that made them, so whichever is killed, another must remain
 * to remove them. If all are killed at once, the next agent does it.
 */
#pragma once

#include <sys/types.h>

#include "guest-agent/agent/config.h"

typedef void xt_cleaner(const struct xt_config *config, pid_t agent);

struct xt_supervisor {
	int lock;	 /* held by all of them, or -1 */
	int lifeline[2]; /* a pipe that nobody writes; the clean-up process waits for its end */
	int handoff[2];	 /* runs send sockets into the first, for the debug server */
	pid_t cleanup_pid;
	pid_t debug_pid;
};

/* With @is_daemon, refuse if the domain has an agent, and wait if the last one is still ending. */
int xt_supervisor_create(struct xt_supervisor *supervisor, bool is_daemon, struct xt_error *err);

/* Start the clean-up process, which will call @clean_up with the caller's id. */
int xt_supervisor_start_cleanup(struct xt_supervisor *supervisor, xt_cleaner *clean_up,
				const struct xt_config *config, struct xt_error *err);

/* Start the debug server, if @config allows breakpoints. */
int xt_supervisor_start_debug(struct xt_supervisor *supervisor, const struct xt_config *config,
			      struct xt_error *err);

/* As fork(). The child keeps only the supervisor's descriptors. */
pid_t xt_supervisor_fork_run(const struct xt_supervisor *supervisor);

/* Take or release a lock that only one of these processes holds at a time. */
void xt_supervisor_serialize(const struct xt_supervisor *supervisor, bool is_held);

/* Wait for every child. The clean-up process exits last. */
void xt_supervisor_finish(struct xt_supervisor *supervisor);

/*
 * The debug server's main loop, in guest-agent/debug. It serves the sockets that come through
 * @handoff, and returns once it has had some and all have closed.
 */
void xt_debug_server_run(const struct xt_config *config, int handoff);

/* Leave a process that has @fd and our mappings, and that outlives the agent and its service. */
void xt_supervisor_keep_until_reboot(int fd);
