/* What the files that implement a run share. */
#pragma once

#include "dom0/home/nodes/remote.h"

/* remote.c */
void xt_remote_enter(struct xt_remote *run, enum xt_remote_stage stage);
void xt_remote_close(struct xt_remote *run);
void xt_remote_fail_at_home(struct xt_remote *run, const struct xt_error *why);
XT_PRINTF(2, 3) void xt_remote_say(const struct xt_remote *run, const char *format, ...);

/* Each function that hears a message returns 0, or -EBADMSG if the agent is at fault. */

/* remote_talk.c: all that is neither the clock nor data. */
int xt_remote_hear(struct xt_remote *run, const struct xt_wire_message *message,
		   struct xt_error *err);

/* remote_clock.c */
void xt_remote_begin_anchor(struct xt_remote *run, bool is_at_an_end);
bool xt_remote_is_anchoring(const struct xt_remote *run);
uint64_t xt_remote_step_clock(struct xt_remote *run);
int xt_remote_hear_pong(struct xt_remote *run, const struct xt_item *item, struct xt_error *err);
int xt_remote_hear_marks(struct xt_remote *run, const struct xt_item *item, struct xt_error *err);

/* remote_pull.c */
void xt_remote_begin_ending(struct xt_remote *run);
void xt_remote_begin_pull(struct xt_remote *run);
uint64_t xt_remote_step_storing(struct xt_remote *run);
void xt_remote_end_snapshot(struct xt_remote *run, const char *ending);
int xt_remote_hear_packet(struct xt_remote *run, const struct xt_wire_message *message,
			  struct xt_error *err);
int xt_remote_hear_pulled(struct xt_remote *run, const struct xt_item *item, struct xt_error *err);

#define XT_MISBEHAVED(err, ...) XT_FAIL(err, EBADMSG, "bad-message", __VA_ARGS__)
