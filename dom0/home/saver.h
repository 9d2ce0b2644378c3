/* Saving a session's flight recorder: on a signal, when a guest crashes, and at the end. */
#pragma once

#include "dom0/collect/flight.h"
#include "dom0/collect/history.h"
#include "dom0/home/census.h"

enum {
	XT_SAVER_MAX_WAITING_CRASHES = 16,
};

/* Fill in the first group, initialise the lock, and zero the rest. */
struct xt_saver {
	struct xt_xen *xen;
	struct xt_log *log;
	const char *recorder_path;
	struct xt_output *output; /* for the end; snapshots go beside it, in the same form */
	bool describe;
	const char *console_folder;
	size_t crashes_kept; /* for each guest, so that one which keeps crashing fills no disk */
	int bell;	     /* wakes whoever calls xt_saver_step() */

	atomic_bool wants_snapshot;
	pthread_mutex_t lock; /* for the next two */
	struct xt_crash crashes[XT_SAVER_MAX_WAITING_CRASHES];
	size_t crash_count;
	struct xt_history crash_files;
};

void xt_saver_request_snapshot(struct xt_saver *saver);

/* For xt_census_options.crashed. */
void xt_saver_request_crash(void *context, struct xt_crash *crash);

/* For xt_worker.step. A snapshot that fails is logged, and only the last save can fail it. */
int xt_saver_step(void *context, bool is_last, struct xt_error *err);

void xt_saver_release(struct xt_saver *saver);
