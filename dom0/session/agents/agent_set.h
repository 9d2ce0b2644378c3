/*
 * An agent set: the runs of one command, which one thread serves
 *
 * A node whose run is cut short is looked for again while the session lasts. When an agent is back,
 * the old run's pull is resumed, and then a new run begins with the same probes.
 */
#pragma once

#include "dom0/session/agents/cpuid_sync.h"
#include "dom0/session/loop.h"

enum {
	XT_MAX_NODES = 1024,
	XT_AGENT_SET_OWN_FDS = 3,
};

/* Fill in the first group. */
struct xt_agent_set_node {
	struct xt_guest guest;
	const char **probes; /* the agent set frees the array */
	size_t probe_count;

	struct xt_agent_conn *run; /* the latest */
	bool is_missed;
	bool wants_resuming;
	bool is_resuming;
	unsigned int run_count;
	uint64_t bytes_used; /* by its earlier runs */
	char failed_instance[sizeof(((struct xt_agent_info *)0)->instance)];
	bool is_given_up;
};

/* Fill in the plan, the nodes and the limit, and zero the rest. */
struct xt_agent_set {
	struct xt_agent_conn_plan plan;
	struct xt_agent_set_node *nodes;
	size_t node_count;
	uint64_t max_bytes;

	enum xt_agent_conn_goal goal;
	struct xt_agent_conn **runs;
	size_t run_count;
	struct pollfd *fds;
	struct xt_cpuid_sync cpuid_sync;
	uint64_t look_due_ns;
	bool has_failed; /* and has logged why */
};

/* A zeroed run with the agent set's plan, for the caller to fill in and call; or NULL. */
struct xt_agent_conn *xt_agent_set_add_run(struct xt_agent_set *agents);

/* Begin a run on every node. */
void xt_agent_set_call_nodes(struct xt_agent_set *agents);
void xt_agent_set_set_goal(struct xt_agent_set *agents, enum xt_agent_conn_goal goal);

/* Whether every run is at the goal, or over. */
bool xt_agent_set_is_at_goal(const struct xt_agent_set *agents);
bool xt_agent_set_is_in_snapshot(const struct xt_agent_set *agents);

/* As xt_loop_wait() for @own, but it also waits for the runs, and serves them. */
void xt_agent_set_work(struct xt_agent_set *agents, struct xt_loop *loop, struct pollfd *own,
		       size_t own_count, uint64_t deadline_ns);

/* Stop waiting for the nodes. */
void xt_agent_set_abandon(struct xt_agent_set *agents);

/* Save what only home has, and say what each run brought, and what it could not. */
void xt_agent_set_conclude(struct xt_agent_set *agents);
void xt_agent_set_release(struct xt_agent_set *agents);
