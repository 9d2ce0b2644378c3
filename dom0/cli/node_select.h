/* Mustering an agent set: from --on and the probes to the nodes, each with its own probes. */
#pragma once

#include "dom0/cli/host_options.h"
#include "dom0/session/agents/agent_set.h"

/* The note of --skip-absent, by which `record --host` finds a node that no host has. */
#define XT_ABSENT_TAG "absent-node"

/* The agent set has its plan. Its nodes borrow the probes' texts from @options. */
int xt_node_select(struct xt_agent_set *agents, const struct xt_host_options *options,
		   struct xt_error *err);
