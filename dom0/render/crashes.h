/* The crashes that a trace describes, for `info` and the HTML page. */
#pragma once

#include "dom0/render/answer.h"
#include "dom0/trace/trace.h"

/* A sentence for each, the gravest first, and then what the consoles say. */
void xt_render_crashes(struct xt_answer *answer, const struct xt_trace *trace);
void xt_crashes_add_html(const struct xt_trace *trace, struct xt_buffer *out);

/* Set what follows from the metadata @item of a crash. */
void xt_render_crash_findings(struct xt_answer *object, const struct xt_kv *item);
