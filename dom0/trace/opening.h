/* The steps by which trace.c and host.c put an open trace together. */
#pragma once

#include "dom0/trace/trace.h"

/* Put a host's captures in order, and find its segments, CPUs, span, skews and overlap. */
void xt_segments_join(struct xt_traced_host *host);

/* Then, once the host's domains are known. Returns 0 or -ENOMEM. */
int xt_segments_find_idle_cpus(struct xt_traced_host *host);

/* Once the hosts are complete: give migrating domains their guests' UUIDs. Returns 0 or -ENOMEM. */
int xt_trace_replace_temporary_uuids(struct xt_trace *trace);

/* Once the hosts are complete: number the runs, and widen each host's span to its nodes'. */
int xt_trace_join_nodes(struct xt_trace *trace, struct xt_error *err);

/* Find where each of several hosts begins: by a pool's clock samples, or by its wall clock. */
int xt_trace_place_hosts(struct xt_trace *trace, struct xt_error *err);

/* Fill in the absences of @host, which has its place on the timeline. Returns 0 or -ENOMEM. */
int xt_lives_gather(struct xt_traced_host *host);
