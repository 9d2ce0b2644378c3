/*
 * The conductor: a session that has more than the hypervisor's capture
 *
 *   main thread   crew ─ runs ─ agents        signals, snapshots, the ledger
 *   a thread      lookout: --live and triggers
 *   a child       deputy: the hypervisor's capture
 */
#pragma once

#include "dom0/cli/host_options.h"
#include "dom0/cli/live/lookout.h"
#include "dom0/home/ledger.h"
#include "dom0/home/nodes/deputy.h"
#include "dom0/home/nodes/snapshots.h"

struct xt_conductor {
	const struct xt_host_options *options;
	struct xt_console *console;
	struct xt_log log;
	struct xt_notes notes;
	struct xt_ledger *ledger;
	int signals;
	bool is_asked_to_stop;
	unsigned int stop_signals; /* other than those of `xentrail stop`; see ledger.h */
	int status;
	bool has_started;
	int ready_fd;
	uint64_t progress_due_ns;

	struct xt_session_options capture;
	char recording_path[PATH_MAX];
	char capture_path[PATH_MAX + 16];
	struct xt_deputy deputy;
	bool has_hypervisor;
	struct xt_archive recording;
	struct xt_crew crew;

	struct xt_xen *xen;
	struct xt_cpuset cpus;
	struct xt_lookout *lookout;
	bool is_looking_out;
	uint64_t vigil_due_ns;

	struct xt_host_snapshot snapshot;
	uint64_t snapshot_began_ns; /* 0 for that of a crash */
	uint64_t snapshot_due_ns;   /* UINT64_MAX unless one is wanted */
	char trigger_reason[sizeof(((struct xt_trigger *)0)->reason)];
	uint64_t next_trigger_ns;
	uint64_t triggers_obeyed;
	uint64_t triggers_passed_over;
};

/* Returns an exit status. */
int xt_conduct(const struct xt_host_options *options, struct xt_console *console);

/* vigil.c: the conductor's lookout, triggers and snapshots. */

/* Before the nodes are called. */
int xt_vigil_prepare(struct xt_conductor *conductor, struct xt_error *err);
void xt_vigil_request_snapshot(struct xt_conductor *conductor);

/* Take triggers, and begin and end snapshots. Returns when it is next due. */
uint64_t xt_vigil_step(struct xt_conductor *conductor);

static inline bool xt_vigil_is_busy(const struct xt_conductor *conductor)
{
	return conductor->snapshot_due_ns != UINT64_MAX || conductor->deputy.crashes.len ||
	       xt_host_snapshot_is_open(&conductor->snapshot);
}

void xt_vigil_end(struct xt_conductor *conductor);
