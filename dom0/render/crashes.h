/* The crashes that a trace describes, for `info` and the HTML page. */
#pragma once

#include "dom0/render/json.h"
#include "dom0/trace/trace.h"

/* A sentence for each, the gravest first, and then what the consoles say. Returns 0 or -ENOMEM. */
int xt_crashes_print(const struct xt_trace *trace);
void xt_crashes_add_html(const struct xt_trace *trace, struct xt_buffer *out);

/* Add to the JSON of @item what follows from it. */
void xt_crashes_set_json(struct xt_json *json, json_t *object, const struct xt_kv *item);
