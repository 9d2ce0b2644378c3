/* What `sender`, `receiver` and `explain` share: naming a place, and offering a choice. */
#pragma once

#include "dom0/cli/reading.h"
#include "dom0/render/steps.h"

/* Fill in the console, the command and what the place wants, and zero the rest. */
struct xt_flow_query {
	struct xt_reading reading;
	const char *command; /* "xentrail sender", and any options that a choice should keep */
	struct xt_selector selector;
	struct xt_instant at;
	struct xt_event_name other;
	struct xt_link_table *links; /* a search opens it, and the command closes it */
};

enum {
	XT_FLOW_QUERY_HAS_LISTED = 1,
};

void xt_flow_query_add_options(struct xt_option *options, struct xt_flow_query *query);

/* Whether any option names a place: an event, a process, a time or a filter. */
bool xt_flow_query_names_place(const struct xt_flow_query *query);

static inline struct xt_flow_command xt_flow_query_command(const struct xt_flow_query *query,
							   struct xt_cursor *cursor)
{
	return (struct xt_flow_command){ query->command,	 &query->reading.trace,
					 &query->selector.event, &query->other,
					 cursor->trace,		 query->links };
}

/*
 * Find the place and its other ends. Returns 0, an error, or XT_FLOW_QUERY_HAS_LISTED if several
 * places fit: @answer then lists them, and is complete.
 */
int xt_flow_query_find(struct xt_flow_query *query, struct xt_cursor *cursor,
		       struct xt_peers *found, struct xt_answer *answer, struct xt_error *err);

/*
 * The same for one message. Several other ends are listed too, and none is an error. If no place
 * was named, it is the slowest message.
 */
int xt_flow_query_find_message(struct xt_flow_query *query, struct xt_cursor *cursor,
			       struct xt_message *message, struct xt_answer *answer,
			       struct xt_error *err);
