/* A snapshot of the whole host: Xen's flight recorder and every node's, in a new folder. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "dom0/session/agents/agent_set.h"
#include "dom0/session/options.h"

/* Fill in the first group, and zero the rest. */
struct xt_host_snapshot {
	struct xt_agent_set *agents;
	const struct xt_session_options *options;
	pid_t collector; /* whose flight recorder it is; 0 if there is none */
	int event_fd;	 /* signalled when the hypervisor's part is saved */

	struct xt_recording_writer recording; /* open while it is being taken */
	bool has_thread;
	pthread_t thread;
	atomic_bool is_saved;
	int result;
	struct xt_error error;
};

static inline bool xt_host_snapshot_is_open(const struct xt_host_snapshot *snapshot)
{
	return *snapshot->recording.path;
}

/*
 * @reason goes into its manifest. @crash_dir has the hypervisor's part already, and is where the
 * rest goes. Each may be NULL.
 */
int xt_host_snapshot_begin(struct xt_host_snapshot *snapshot, const char *reason,
			   const char *crash_dir, struct xt_error *err);

bool xt_host_snapshot_is_done(const struct xt_host_snapshot *snapshot);

/* Close it, after waiting for the hypervisor's part. */
int xt_host_snapshot_end(struct xt_host_snapshot *snapshot, struct xt_error *err);
