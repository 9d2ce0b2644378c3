/*
 * What `xentrail break` and `xentrail attach` share
 *
 * A breakpoint is a session: it lasts as long as its process, has that one's id, and is in the
 * session registry, with details whose keys begin with "break_".
 */
#pragma once

#include "dom0/cli/console.h"
#include "dom0/debug/lb_route.h"
#include "dom0/session/list.h"

#define XT_BREAK_TIMEOUT_NS (60 * XT_NS_PER_S)

struct xt_break_options {
	const char *node;
	const char *process;
	const char *place;
	const char *user;
	const char *by;
	const char *value;
	const char *name;
	const char *ready_path;
	uint64_t timeout_ns;
	uint64_t wait_ns;
	bool is_unrouted;
	bool may_stall_others;
	struct xt_lb_route route;
};

/* break_session.c: set it, and keep it until a signal. Returns the exit status. */
int xt_break_keep(struct xt_break_options *options, struct xt_console *console);

/* break_list.c */
int xt_break_list(bool as_json, struct xt_console *console);

/* By name or id. With no @word, the only one. */
const struct xt_listed *xt_break_find(const struct xt_session_list *listing, const char *word,
				      struct xt_error *err);
