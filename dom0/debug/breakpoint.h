/*
 * A breakpoint's life at home: setting it, routing its user, reporting its halts, and ending
 *
 * A breakpoint is a session: it lasts as long as its process, has that one's id, and is in the
 * session registry, with details whose keys begin with "break_".
 */
#pragma once

#include "dom0/debug/lb_route.h"
#include "dom0/session/list.h"
#include "dom0/xen/log.h"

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
	void (*on_set)(const char *label); /* gets its name, or else its id */
};

/* Set it, and keep it until a signal. Every failure is logged. Returns whether all went well. */
bool xt_break_keep(struct xt_break_options *options, struct xt_session_registry *registry,
		   struct xt_log *log);

static inline bool xt_listed_is_breakpoint(const struct xt_listed *session)
{
	return xt_kv_borrow_text(&session->entry, "break_key");
}

/* By name or id. With no @word, the only one. */
const struct xt_listed *xt_break_find(const struct xt_session_list *listing, const char *word,
				      struct xt_error *err);
