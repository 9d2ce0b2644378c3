/*
 * A message's lead-up: from its thread's receive to the start of the send that came next
 *
 * A server that dawdles over a request sends a reply that is late, and yet travels quickly. That
 * time is in no message's latency, so it is shown beside the reply's.
 */
#pragma once

#include "dom0/analysis/flows/link_table.h"
#include "dom0/analysis/flows/path.h"

/* Start it zeroed, and release its path. */
struct xt_lead_up {
	struct xt_sock_event receive; /* it does not exist unless it was the thread's last call */
	uint64_t cycles;
	struct xt_message_path path; /* "asleep" and "busy" are said of the sender's vCPU */
};

int xt_lead_up_trace(struct xt_link_table *links, const struct xt_sock_event *send,
		     struct xt_lead_up *lead_up, struct xt_error *err);
