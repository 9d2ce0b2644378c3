/*
 * Rounds of CPUID marks (cpuid_marks.h), each for all the runs that are waiting for one
 *
 * Xen traces VM exits for us only during a round, whatever the session's own mask is.
 */
#pragma once

#include "dom0/ringd/ring_client.h"
#include "dom0/session/agents/agent_conn.h"

/* Fill in the first two, and zero the rest. */
struct xt_cpuid_sync {
	const struct xt_agent_conn_plan *plan;
	uint32_t pages; /* of Xen's rings, if it has none yet */

	struct xt_xen *xen;
	struct xt_ring_client *ring_client; /* during a round */
	bool has_failed;
	uint64_t deadline_ns;
	struct xt_cpuid_marks **marks;
	size_t mark_count;
	struct xt_mark_scan *scans; /* by CPU */
};

/* Begin, go on with or end a round. Returns when it is next due. */
uint64_t xt_cpuid_sync_step(struct xt_cpuid_sync *sync, struct xt_agent_conn *const *runs,
			    size_t count);
void xt_cpuid_sync_release(struct xt_cpuid_sync *sync);
