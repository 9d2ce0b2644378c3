/* The answer of `xentrail info`: what a trace holds, and what it says about itself. */
#pragma once

#include "dom0/render/flows.h"

/* It reads the trace to count the events of a range or a filter, and to gather any @traffic. */
int xt_render_info(struct xt_answer *answer, struct xt_cursor *cursor, struct xt_totals *traffic,
		   struct xt_error *err);

/* Its part on recordings and their nodes. */
void xt_render_recordings(struct xt_answer *answer, const struct xt_trace *trace);
