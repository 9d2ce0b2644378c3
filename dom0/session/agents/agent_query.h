/* Calls to agents that record nothing new: listing their probes, and resuming a broken pull. */
#pragma once

#include "dom0/xen/log.h"

/* Every failure is logged. Each returns whether all went well. */
bool xt_agent_query_probes(const char *node, const char *pattern, uint64_t timeout_ns,
			   void (*found)(const char *probe, const char *fields),
			   struct xt_log *log);
bool xt_agent_query_pull(const char *path, uint64_t timeout_ns, uint64_t reserve_bytes,
			 struct xt_log *log);
