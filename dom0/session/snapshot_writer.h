/* Saving a session's flight recorder: on a signal, when a guest crashes, and at the end. */
#pragma once

#include "dom0/collect/crash_files.h"
#include "dom0/collect/flight.h"
#include "dom0/session/domain_watch.h"
#include "dom0/session/options.h"

/* Fill in the first group, initialise the lock, and zero the rest. */
struct xt_snapshot_writer {
	struct xt_xen *xen;
	struct xt_log *log;
	const char *recorder_path;
	struct xt_output *output; /* for the end; snapshots go beside it, in the same form */
	const struct xt_session_options *options;
	int event_fd; /* wakes whoever calls xt_snapshot_writer_step() */

	atomic_bool wants_snapshot;
	pthread_mutex_t lock; /* for the next */
	struct xt_waiting_crashes {
		struct xt_kv *items; /* the oldest first */
		size_t count;
	} waiting[XT_CRASH_CERTAIN + 1];
	char base[PATH_MAX]; /* the output or the recording, beside which files are saved */
	struct xt_crash_files crash_files;
};

void xt_snapshot_writer_request_snapshot(struct xt_snapshot_writer *writer);

/* For xt_domain_watch_options.ended. */
void xt_snapshot_writer_request_crash(void *context, struct xt_kv *item);

/* For xt_worker.step. A snapshot that fails is logged, and only the last save can fail it. */
int xt_snapshot_writer_step(void *context, bool is_last, struct xt_error *err);

void xt_snapshot_writer_release(struct xt_snapshot_writer *writer);
