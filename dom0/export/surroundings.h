/* An end in full: its stack, its payload, and its process's events within a second of it. */
#pragma once

#include "dom0/analysis/flows/traffic.h"
#include "dom0/export/line_style.h"

enum {
	XT_MAX_CONTEXT = 1000,
};

/* Fill in the first three, and zero the rest. */
struct xt_surroundings {
	size_t context; /* so many events are wanted on each side */
	enum xt_line_style style;
	/* If there is one, it appends the line of a send or a receive. */
	void (*add_end)(struct xt_buffer *lines, const struct xt_trace *trace,
			const struct xt_end *end);

	struct xt_buffer frames; /* for xt_socket_take_frame() */
	struct xt_buffer payload;
	struct xt_buffer lines; /* as `dump` has them, the end's own among them */
	size_t own_line;	/* from 0 */
};

/* Release @surroundings whatever this returns. */
int xt_surroundings_gather(struct xt_surroundings *surroundings, const struct xt_end *end,
			   struct xt_sieve *sieve, struct xt_error *err);
void xt_surroundings_release(struct xt_surroundings *surroundings);
