/* How a host's captures lie in time: where they join, overlap or leave holes, and on which CPUs. */
#pragma once

#include "dom0/trace/host.h"

/* Put them in order, and fill in the segments, and the host's CPUs, span, skews and overlap. */
void xt_segments_join(struct xt_traced_host *host);

/* Then, once the host's domains are known. Returns 0 or -ENOMEM. */
int xt_segments_find_idle_cpus(struct xt_traced_host *host);
