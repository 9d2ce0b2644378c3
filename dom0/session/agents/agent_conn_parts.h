/* What the files that implement a run share. */
#pragma once

#include "dom0/session/agents/agent_conn.h"

/* agent_conn.c */
void xt_agent_conn_enter(struct xt_agent_conn *run, enum xt_agent_conn_stage stage);
void xt_agent_conn_close(struct xt_agent_conn *run);
void xt_agent_conn_fail_at_home(struct xt_agent_conn *run, const struct xt_error *why);
XT_PRINTF(2, 3) void xt_agent_conn_log(const struct xt_agent_conn *run, const char *format, ...);

/* Each function that hears a message returns 0, or -EBADMSG if the agent is at fault. */

/* agent_messages.c: all that is neither the clock nor data. */
int xt_agent_conn_on(struct xt_agent_conn *run, const struct xt_wire_message *message,
		     struct xt_error *err);

/* agent_clock.c */
void xt_agent_conn_begin_anchor(struct xt_agent_conn *run, bool is_at_an_end);
bool xt_agent_conn_is_anchoring(const struct xt_agent_conn *run);
uint64_t xt_agent_conn_step_clock(struct xt_agent_conn *run);
int xt_agent_conn_on_pong(struct xt_agent_conn *run, const struct xt_kv *item,
			  struct xt_error *err);
int xt_agent_conn_on_marks(struct xt_agent_conn *run, const struct xt_kv *item,
			   struct xt_error *err);

/* agent_pull.c */
void xt_agent_conn_begin_ending(struct xt_agent_conn *run);
void xt_agent_conn_begin_pull(struct xt_agent_conn *run);
uint64_t xt_agent_conn_step_storing(struct xt_agent_conn *run);
void xt_agent_conn_end_snapshot(struct xt_agent_conn *run, const char *ending);
int xt_agent_conn_on_packet(struct xt_agent_conn *run, const struct xt_wire_message *message,
			    struct xt_error *err);
int xt_agent_conn_on_pulled(struct xt_agent_conn *run, const struct xt_kv *item,
			    struct xt_error *err);

#define XT_MISBEHAVED(err, ...) XT_FAIL(err, EBADMSG, "bad-message", __VA_ARGS__)
