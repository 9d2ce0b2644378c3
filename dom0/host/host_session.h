/*
 * A host session: one that has more than the hypervisor's capture
 *
 *   main thread   the loop: the agents' runs, snapshots, the session registry
 *   a thread      the live reader: --live and triggers
 *   a child       the hypervisor's capture
 */
#pragma once

#include "dom0/host/snapshot_trigger.h"
#include "dom0/session/agents/node_select.h"

struct xt_host_options {
	const struct xt_session_options *session;
	struct xt_node_choice nodes;
	const char *home;
	uint64_t max_bytes;
	uint64_t timeout_ns;
	bool follows;
	/* What to print and what triggers. The session adds what is said there of Xen. */
	struct xt_live_reader_options live;
	struct xt_trigger_limits limits;
	/* It shows what is wrong with a filter, and returns an exit status. */
	int (*refuse_filter)(void *context, const struct xt_filter_fault *fault,
			     struct xt_error *err);
	void *context;
};

static inline bool xt_host_options_have_triggers(const struct xt_host_options *options)
{
	return options->live.trigger_count || options->live.wait_ns;
}

/*
 * Every failure is logged. Returns an exit status. If it sets *@is_stuck, a thread may still use
 * the arguments, so the caller must _exit().
 */
int xt_host_session_run(const struct xt_host_options *options, struct xt_session_registry *registry,
			struct xt_log *log, bool *is_stuck);
