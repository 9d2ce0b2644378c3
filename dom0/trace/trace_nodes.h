/* The steps of opening a trace that concern its recordings. */
#pragma once

#include "dom0/trace/trace.h"

/* Once the hosts are complete: number the runs, and widen each host's span to its nodes'. */
int xt_trace_join_nodes(struct xt_trace *trace, struct xt_error *err);

void xt_trace_explain_node_losses(const struct xt_trace *trace);
