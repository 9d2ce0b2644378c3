/*
 * The host session: a session that has more than the hypervisor's capture
 *
 *   main thread   agent set ─ runs ─ agents        signals, snapshots, the session registry
 *   a thread      live reader: --live and triggers
 *   a child       capture child: the hypervisor's capture
 */
#pragma once

#include "dom0/cli/host_options.h"
#include "dom0/live/live_reader.h"
#include "dom0/session/agents/capture_child.h"
#include "dom0/session/agents/host_snapshot.h"
#include "dom0/session/registry.h"

struct xt_host_session {
	const struct xt_host_options *options;
	struct xt_console *console;
	struct xt_log log;
	struct xt_notes notes;
	struct xt_session_registry *registry;
	int signals;
	bool is_asked_to_stop;
	unsigned int stop_signals; /* other than those of `xentrail stop`; see registry.h */
	int status;
	bool has_started;
	int ready_fd;
	uint64_t progress_due_ns;

	struct xt_session_options capture;
	char recording_path[PATH_MAX];
	char capture_path[PATH_MAX + 16];
	struct xt_capture_child capture_child;
	bool has_hypervisor;
	struct xt_recording_writer recording;
	struct xt_agent_set agents;

	struct xt_xen *xen;
	struct xt_cpuset cpus;
	struct xt_live_reader *live_reader;
	bool is_looking_out;
	uint64_t snapshot_trigger_due_ns;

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

/* snapshot_trigger.c: the host session's live reader, triggers and snapshots. */

/* Before the nodes are called. */
int xt_snapshot_trigger_prepare(struct xt_host_session *host_session, struct xt_error *err);
void xt_snapshot_trigger_request_snapshot(struct xt_host_session *host_session);

/* Take triggers, and begin and end snapshots. Returns when it is next due. */
uint64_t xt_snapshot_trigger_step(struct xt_host_session *host_session);

static inline bool xt_snapshot_trigger_is_busy(const struct xt_host_session *host_session)
{
	return host_session->snapshot_due_ns != UINT64_MAX ||
	       host_session->capture_child.crashes.len ||
	       xt_host_snapshot_is_open(&host_session->snapshot);
}

void xt_snapshot_trigger_end(struct xt_host_session *host_session);
