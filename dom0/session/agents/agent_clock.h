/* A run's anchors: at its start, now and then, and at its end. */
#pragma once

#include "dom0/session/agents/agent_conn.h"

void xt_agent_clock_begin_anchor(struct xt_agent_conn *run, bool is_at_an_end);
bool xt_agent_clock_is_anchoring(const struct xt_agent_conn *run);
uint64_t xt_agent_clock_step(struct xt_agent_conn *run); /* returns when it is next due */
void xt_agent_clock_ask_for_marks(struct xt_agent_conn *run);
void xt_agent_clock_end_marks(struct xt_agent_conn *run);

int xt_agent_clock_on_pong(struct xt_agent_conn *run, const struct xt_kv *item,
			   struct xt_error *err);
int xt_agent_clock_on_marks(struct xt_agent_conn *run, const struct xt_kv *item,
			    struct xt_error *err);
