/* The agent's own events, marks and breakpoints, which it writes through libxentrail. */
#pragma once

#include "guest-agent/agent/config.h"
#include "guest-agent/lib/include/xentrail/tracepoint.h"

/* The agent writes these itself, and every run takes them from a trusted user. */
#define XT_MARK_NAME "mark"
#define XT_MARK_FIELDS "text:string"
#define XT_HALT_FIELDS "breakpoint:u32 user:string place:string process:u32 thread:u32"
#define XT_HIT_NAME "breakpoint.hit"
#define XT_HIT_FIELDS XT_HALT_FIELDS " late:u64@ns halted:u8"
#define XT_RELEASE_NAME "breakpoint.release"
#define XT_RELEASE_FIELDS XT_HALT_FIELDS " held:u64@ns timed_out:u8"

/* Have libxentrail, here and in our children, find the sessions of @config. Returns 0 or -1. */
int xt_own_events_add_dir(const struct xt_config *config);

void xt_own_event_write(const struct xentrail_event *event, struct xt_span payload);

/* Returns whether any session took it. @text fits an event. */
bool xt_mark(const struct xt_config *config, const char *text);
