/* What `xentrail info` says of recordings and their nodes. Of plain captures, it says nothing. */
#pragma once

#include "dom0/render/json.h"
#include "dom0/trace/trace.h"

/* Returns 0 or -ENOMEM. */
int xt_info_print_nodes(const struct xt_trace *trace);
void xt_info_set_nodes(struct xt_json *json, json_t *root, const struct xt_trace *trace);
