/* A socket event in full: its stack, its payload, and its process's events within a second. */
#pragma once

#include "dom0/analysis/flows/link_table.h"
#include "dom0/export/line_style.h"

enum {
	XT_MAX_CONTEXT = 1000,
};

/* Fill in the first three, and zero the rest. */
struct xt_event_context {
	size_t context; /* so many events are wanted on each side */
	enum xt_line_style style;
	/* If there is one, it appends the line of a send or a receive. */
	void (*add_sock_event)(struct xt_buffer *lines, const struct xt_trace *trace,
			       const struct xt_sock_event *sock);

	struct xt_buffer frames; /* for xt_socket_take_frame() */
	struct xt_buffer payload;
	struct xt_buffer lines; /* as `dump` has them, with the event's own among them */
	size_t own_line;	/* from 0 */
};

/* Release @nearby whatever this returns. */
int xt_event_context_gather(struct xt_event_context *nearby, const struct xt_sock_event *sock,
			    struct xt_link_table *links, struct xt_error *err);
void xt_event_context_release(struct xt_event_context *nearby);
