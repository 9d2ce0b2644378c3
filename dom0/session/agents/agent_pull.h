/* A run's data: taking packets, storing them safely, and only then letting the node delete them. */
#pragma once

#include "dom0/session/agents/agent_conn.h"

/* From now on its packets earn it time, up to what it may still have. */
void xt_agent_pull_begin_ending(struct xt_agent_conn *run);
void xt_agent_pull_begin(struct xt_agent_conn *run);
uint64_t xt_agent_pull_step(struct xt_agent_conn *run); /* returns when it is next due */

/* Pull a running flight recorder into @snapshot. That lasts while run->snapshot is open. */
void xt_agent_pull_begin_snapshot(struct xt_agent_conn *run, struct xt_recording_writer *snapshot);

int xt_agent_pull_on_packet(struct xt_agent_conn *run, const struct xt_wire_message *message,
			    struct xt_error *err);
int xt_agent_pull_on_pulled(struct xt_agent_conn *run, const struct xt_kv *item,
			    struct xt_error *err);
