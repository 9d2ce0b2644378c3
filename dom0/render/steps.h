/*
 * The answer of `sender` and `receiver`, which has a step for each tier; and the choices that they
 * and `explain` offer. Where several events fit, none is guessed at: each is listed with the
 * command that goes there.
 */
#pragma once

#include "dom0/analysis/flows/peers.h"
#include "dom0/analysis/trace_request.h"
#include "dom0/render/sock_events.h"

/* The command line that led to the answer. */
struct xt_flow_command {
	const char *name; /* "xentrail sender", and any options that a choice should keep */
	const struct xt_trace_request *request;
	const struct xt_event_name *event;
	const struct xt_event_name *other;
	const struct xt_trace *trace;
	struct xt_link_table *links;
};

void xt_render_place_choices(struct xt_answer *answer, struct xt_flow_command command,
			     const struct xt_selection *places);

/* Text lists them only if there are several. Returns the last. */
struct xt_answer *xt_render_peers(struct xt_answer *parent, const char *key,
				  struct xt_flow_command command, const struct xt_peers *peers);

/* An end that is the only one is shown with its stack, and @context events on each side of it. */
int xt_render_steps(struct xt_answer *answer, struct xt_flow_command command,
		    const struct xt_peers *steps, size_t count, size_t context,
		    struct xt_error *err);
