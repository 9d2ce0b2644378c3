/*
 * What `sender`, `receiver` and `explain` share: naming a place, and offering a choice
 *
 * Where several fit, none is guessed at. Each is listed with the command that goes there.
 */
#pragma once

#include "dom0/analysis/flows/peers.h"
#include "dom0/cli/reading.h"
#include "dom0/cli/sock_events.h"

enum {
	XT_KEY_EVENT = XT_KEY_OF_COMMAND,
	XT_KEY_PROCESS,
	XT_KEY_AT,
	XT_KEY_OTHER,
	XT_KEY_OF_INQUIRER, /* the first of a command's own */
};

/* The first of xt_syntax.options. */
/* clang-format off */
#define XT_FLOW_QUERY_OPTIONS \
	{ XT_KEY_EVENT, "event", "NODE@TIME", "begin at this event, by its node and time in `dump`", false }, \
	{ XT_KEY_PROCESS, "process", "[NODE:]NAME", "or at this process, by name or pid", false }, \
	{ XT_KEY_AT, "at", "TIME", "and at this time, instead of the end", false }, \
	{ XT_KEY_OTHER, "other", "NODE@TIME", "of several other ends, take this one", false }, \
	{ XT_KEY_JSON, "json", NULL, "print JSON", false }
/* clang-format on */

/* Fill in the console, the command and what the place wants, and zero the rest. */
struct xt_flow_query {
	struct xt_reading reading;
	const char *command; /* "xentrail sender", and any options that a choice should keep */
	struct xt_selector place;
	struct xt_instant at;
	struct xt_event_name other;
};

enum {
	XT_FLOW_QUERY_HAS_LISTED = 1,
};

/* For xt_syntax.apply, with a struct xt_flow_query. */
int xt_flow_query_apply(void *context, int key, const char *value, struct xt_error *err);

/*
 * Find the place and its other ends. Returns 0, an error, or XT_FLOW_QUERY_HAS_LISTED if several
 * places fit: those are then printed, and the answer is complete.
 */
int xt_flow_query_find(struct xt_flow_query *query, struct xt_cursor *cursor,
		       struct xt_peers *found, struct xt_error *err);

/*
 * The same for one message. Several other ends are listed too, and none is an error. If no place
 * was named, it is the slowest message.
 */
int xt_flow_query_find_message(struct xt_flow_query *query, struct xt_cursor *cursor,
			       struct xt_message *message, struct xt_error *err);

/* One of the other ends, with its link and its command. */
json_t *xt_flow_query_peer_json(struct xt_json *json, const struct xt_flow_query *query,
				const struct xt_trace *trace, const struct xt_peers *found,
				size_t place);

/* List them all as text. Returns 0 or -ENOMEM. */
int xt_flow_query_print_peers(const struct xt_flow_query *query, const struct xt_trace *trace,
			      const struct xt_peers *found);
