/* What drives a run (agent_conn.h): calling its agent, and the messages that move it on. */
#pragma once

#include "dom0/session/agents/agent_conn.h"

/* Begin, or, for one that has started and is over, resume its pull. */
void xt_agent_protocol_call(struct xt_agent_conn *run, const struct xt_guest *guest);

/* Its channel has woken. Step it next. */
void xt_agent_protocol_wake(struct xt_agent_conn *run);

/* Read, answer and move toward the goal. Returns when it is next due, unless its channel wakes. */
uint64_t xt_agent_protocol_step(struct xt_agent_conn *run);
