/*
 * The agent's processes
 *
 *   xentrail-agent        waits for calls; when a run's process dies, it removes that one's probes
 *     xentrail-run        one for each run; when the agent dies, it saves its data and stops
 *     xentrail-holder     if breakpoints are allowed, it holds all of them
 *     xentrail-warden     waits until all the others are gone, and removes what they left
 *
 * Probes in tracefs outlive the process that made them, so whichever is killed, another must remain
 * to remove them. If all are killed at once, the next agent does it.
 */
#pragma once

#include <sys/types.h>

#include "guest-agent/agent/config.h"

typedef void xt_cleaner(const struct xt_config *config, pid_t agent);

struct xt_supervisor {
	int lock;	      /* held by all of them, or -1 */
	int lifeline[2];      /* a pipe that only the warden reads, and nobody writes */
	int notify_socket[2]; /* runs send sockets into the first, for the holder */
	pid_t warden;
	pid_t holder;
};

/* With @is_daemon, refuse if the domain has an agent, and wait if the last one is still ending. */
int xt_supervisor_create(struct xt_supervisor *supervisor, bool is_daemon, struct xt_error *err);

/* Start the warden. It calls @clean_up with the caller's id. */
int xt_supervisor_start_warden(struct xt_supervisor *supervisor, xt_cleaner *clean_up,
			       const struct xt_config *config, struct xt_error *err);

/* Start a holder, if @config allows breakpoints. */
int xt_supervisor_start_holder(struct xt_supervisor *supervisor, const struct xt_config *config,
			       struct xt_error *err);

/* As fork(). The child has no descriptor of its parent's to care for. */
pid_t xt_supervisor_fork_run(const struct xt_supervisor *supervisor);

/* Wait for, or give up, a turn that only one process has at a time. */
void xt_supervisor_hold_turn(const struct xt_supervisor *supervisor, bool is_held);

/* Wait for every child. The warden is the last to go. */
void xt_supervisor_dissolve(struct xt_supervisor *supervisor);

/*
 * The debug server's main loop, in guest-agent/debug. It serves the sockets that come through
 * @handoff, and returns once it has had some and all have closed.
 */
void xt_holder_run(const struct xt_config *config, int handoff);
