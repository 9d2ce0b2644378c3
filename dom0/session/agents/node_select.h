/* From --on and the probes to an agent set's nodes, each with its own probes. */
#pragma once

#include "dom0/session/agents/agent_set.h"
#include "formats/base/words.h"
#include "formats/wire/probe.h"

/* The note of --skip-absent, by which `record --host` finds a node that no host has. */
#define XT_ABSENT_TAG "absent-node"

struct xt_probe_node {
	char node[sizeof(((struct xt_probe *)0)->node)]; /* empty for every node */
	size_t kind_at;					 /* as in xt_probe */
};

struct xt_node_choice {
	struct xt_words lists;	       /* each --on, as it was typed */
	struct xt_words names;	       /* those cut at every comma; or else the probes' nodes */
	struct xt_words probes;	       /* as they were typed */
	struct xt_probe_node *targets; /* one for each probe */
	bool is_best_effort;
	bool skips_absent;
};

/* The agent set has its plan. Its nodes borrow the probes' texts from @choice. */
int xt_node_select(struct xt_agent_set *agents, const struct xt_node_choice *choice,
		   struct xt_error *err);
