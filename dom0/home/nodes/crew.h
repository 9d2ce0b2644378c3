/*
 * A crew: the runs of one command, and the one loop that serves them
 *
 * A node whose run is cut short is looked for again while the session lasts. When an agent is back,
 * the old run's pull is resumed, and then a new run begins with the same probes.
 */
#pragma once

#include "dom0/home/nodes/marker.h"

enum {
	XT_MAX_NODES = 1024,
	XT_CREW_OWN_FDS = 8,
};

/* Fill in the first group. */
struct xt_crew_node {
	struct xt_guest guest;
	const char **probes; /* the crew frees the array */
	size_t probe_count;

	struct xt_remote *run; /* the latest */
	bool is_missed;
	bool wants_resuming;
	bool is_resuming;
	unsigned int run_count;
	uint64_t bytes_used; /* by its earlier runs */
	char failed_instance[sizeof(((struct xt_card *)0)->instance)];
	bool is_given_up;
};

/* Fill in the plan, the nodes and the limit, and zero the rest. */
struct xt_crew {
	struct xt_remote_plan plan;
	struct xt_crew_node *nodes;
	size_t node_count;
	uint64_t max_bytes;

	enum xt_remote_goal goal;
	struct xt_crew_place *places;
	struct xt_remote **runs;
	size_t run_count;
	struct pollfd *fds;
	struct xt_marker marker;
	uint64_t look_due_ns;
	bool has_failed; /* and has logged why */
};

/* A zeroed run with the crew's plan, for the caller to fill in and call; or NULL. */
struct xt_remote *xt_crew_add_run(struct xt_crew *crew);

/* Begin a run on every node. */
void xt_crew_call_nodes(struct xt_crew *crew);
void xt_crew_set_goal(struct xt_crew *crew, enum xt_remote_goal goal);

/* Whether every run is at the goal, or over. */
bool xt_crew_is_at_goal(const struct xt_crew *crew);
bool xt_crew_is_in_snapshot(const struct xt_crew *crew);

/* Do what is due, after waiting for that, for one of @own, or until @deadline_ns. */
void xt_crew_work(struct xt_crew *crew, struct pollfd *own, size_t own_count, uint64_t deadline_ns);

/* Stop waiting for the nodes. */
void xt_crew_abandon(struct xt_crew *crew);

/* Save what only home has, and say what each run brought, and what it could not. */
void xt_crew_conclude(struct xt_crew *crew);
void xt_crew_release(struct xt_crew *crew);
