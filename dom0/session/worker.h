/*
 * Workers: threads for what may block without end, such as a disk, a pipe or xenstore
 *
 * The session's main thread never blocks, so that it can always stop the tracing. It does not
 * have to wait for a worker either: see xt_worker_join().
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "formats/base/error.h"

/* Fill in the first group, and zero the rest. */
struct xt_worker {
	/* Called at the start and after each wake-up, until it fails or has had @is_last. */
	int (*step)(void *context, bool is_last, struct xt_error *err);
	void *context;
	/* If not 0: it also wakes this often, and at the xenstore watch @watch_fd unless -1. */
	uint64_t interval_ns;
	int watch_fd;

	int event_fd;	   /* wakes it */
	int done_event_fd; /* signalled as it ends */
	pthread_t thread;
	bool is_prepared;
	bool is_started;
	atomic_bool is_finishing;
	atomic_bool is_done;
	int result; /* these two are valid once it is done */
	struct xt_error error;
};

/* Preparing makes the eventfds, which may be signalled before it starts. */
int xt_worker_prepare(struct xt_worker *worker, struct xt_error *err);
int xt_worker_start(struct xt_worker *worker, struct xt_error *err);

/* Ask for the last step. */
void xt_worker_finish(struct xt_worker *worker);

/*
 * Finish, wait at most @timeout_ns, and free it. False means that it is still at work, so that
 * nothing which it uses may be freed, and the process should exit.
 */
bool xt_worker_join(struct xt_worker *worker, uint64_t timeout_ns);
