/* What the files that implement a run share. */
#pragma once

#include "dom0/home/nodes/run.h"

/* run.c */
void xt_run_enter(struct xt_run *run, enum xt_run_stage stage);
void xt_run_close(struct xt_run *run);
void xt_run_fail_at_home(struct xt_run *run, const struct xt_error *why);
XT_PRINTF(2, 3) void xt_run_say(const struct xt_run *run, const char *format, ...);
void xt_run_draw(void *bytes, size_t len);

/* Each function that hears a message returns 0, or -EBADMSG if the agent is at fault. */

/* run_talk.c: all that is neither the clock nor data. */
int xt_run_hear(struct xt_run *run, const struct xt_wire_message *message, struct xt_error *err);

/* run_clock.c */
void xt_run_begin_anchor(struct xt_run *run, bool is_at_an_end);
bool xt_run_is_anchoring(const struct xt_run *run);
uint64_t xt_run_step_clock(struct xt_run *run);
int xt_run_hear_pong(struct xt_run *run, const struct xt_item *item, struct xt_error *err);
int xt_run_hear_marks(struct xt_run *run, const struct xt_item *item, struct xt_error *err);

/* run_pull.c */
void xt_run_begin_pull(struct xt_run *run);
uint64_t xt_run_step_storing(struct xt_run *run);
void xt_run_end_snapshot(struct xt_run *run, const char *ending);
int xt_run_hear_packet(struct xt_run *run, const struct xt_wire_message *message,
		       struct xt_error *err);
int xt_run_hear_pulled(struct xt_run *run, struct xt_error *err);

#define XT_MISBEHAVED(err, ...) XT_FAIL(err, EBADMSG, "bad-message", __VA_ARGS__)
