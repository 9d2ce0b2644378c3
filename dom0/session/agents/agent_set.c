#include "dom0/session/agents/agent_set.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>

#include "dom0/session/agents/agent_protocol.h"
#include "dom0/session/agents/guest_match.h"
#include "formats/base/clock.h"

#define LOOK_INTERVAL_NS XT_NS_PER_S
#define TAIL_CACHE_BYTES_OF_ALL (64 * XT_MIB)

enum {
	/* So that a guest which keeps restarting its agent fills no disk. */
	MAX_RUNS = 16,
	MIN_RUN_BYTES = 64 * 1024,
};

struct xt_agent_conn *xt_agent_set_add_run(struct xt_agent_set *agents)
{
	struct pollfd *fds = realloc(agents->fds, (agents->run_count + 2 + XT_AGENT_SET_OWN_FDS) *
							  sizeof(*agents->fds));
	struct xt_agent_conn *run = calloc(1, sizeof(*run));

	agents->fds = fds ?: agents->fds;
	if (!fds || !run ||
	    !xt_array_grow(&agents->runs, agents->run_count, sizeof(struct xt_agent_conn *))) {
		xt_log_log(agents->plan.log, XTL_ERROR, "out of memory [no-memory]");
		agents->has_failed = true;
		free(run);
		return NULL;
	}
	run->plan = &agents->plan;
	run->goal = agents->goal;
	agents->cpuid_sync.plan = &agents->plan;
	agents->runs[agents->run_count++] = run;
	return run;
}

static void save_tail_cache(struct xt_agent_set *agents, struct xt_agent_conn *run)
{
	struct xt_error err;

	if (xt_agent_conn_save_tail_cache(run, &err)) {
		xt_log_error(agents->plan.log, &err);
		agents->has_failed = true;
	}
	xt_tail_cache_release(&run->tail_cache);
}

static void call_node(struct xt_agent_set *agents, struct xt_agent_set_node *node,
		      const struct xt_guest *guest)
{
	struct xt_agent_conn *run = xt_agent_set_add_run(agents);
	if (!run)
		return;

	run->node = node;
	run->probes = node->probes;
	run->probe_count = node->probe_count;
	run->facts.max_bytes = agents->max_bytes - node->bytes_used;
	/* A guest that was renamed keeps the name by which it was chosen. */
	snprintf(run->facts.name, sizeof(run->facts.name), "%s", node->guest.name);
	node->run = run;
	node->is_missed = false;
	node->run_count++;
	xt_agent_protocol_call(run, guest);
}

void xt_agent_set_call_nodes(struct xt_agent_set *agents)
{
	agents->plan.tail_cache_bytes = TAIL_CACHE_BYTES_OF_ALL / xt_max(agents->node_count, 1);
	for (size_t i = 0; i < agents->node_count; i++)
		call_node(agents, &agents->nodes[i], &agents->nodes[i].guest);
}

static void wake_all(struct xt_agent_set *agents)
{
	for (size_t i = 0; i < agents->run_count; i++)
		agents->runs[i]->due_ns = 0;
}

void xt_agent_set_set_goal(struct xt_agent_set *agents, enum xt_agent_conn_goal goal)
{
	agents->goal = goal;
	agents->look_due_ns = 0;
	for (size_t i = 0; i < agents->run_count; i++)
		agents->runs[i]->goal = goal;
	wake_all(agents);
}

bool xt_agent_set_is_at_goal(const struct xt_agent_set *agents)
{
	static const enum xt_agent_conn_stage stages[] = { [XT_GOAL_ARMED] = XT_STAGE_ARMED,
							   [XT_GOAL_READY] = XT_STAGE_READY,
							   [XT_GOAL_RUNNING] = XT_STAGE_RUNNING,
							   [XT_GOAL_OVER] = XT_STAGE_OVER };

	for (size_t i = 0; i < agents->run_count; i++) {
		enum xt_agent_conn_stage stage = agents->runs[i]->stage;

		if (stage == XT_STAGE_OVER ? !agents->runs[i]->is_settled
					   : stage != stages[agents->goal])
			return false;
	}
	return true;
}

bool xt_agent_set_is_in_snapshot(const struct xt_agent_set *agents)
{
	for (size_t i = 0; i < agents->run_count; i++) {
		if (agents->runs[i]->snapshot.recording)
			return true;
	}
	return false;
}

/* A run that the session had counted on, and that never started. */
static void settle_early_failure(struct xt_agent_set *agents, struct xt_agent_conn *run,
				 struct xt_agent_set_node *node)
{
	if (node && (node->run_count > 1 || agents->plan.is_best_effort)) {
		xt_note(&agents->plan.notes, run->error.tag, "%s; going on without it",
			run->error.text);
		xt_recording_writer_leave_out(agents->plan.recording, run->facts.name, &run->error);
		snprintf(node->failed_instance, sizeof(node->failed_instance), "%s",
			 run->guest.info.instance);
		return;
	}
	xt_log_error(agents->plan.log, &run->error);
	agents->has_failed = true;
}

static void settle(struct xt_agent_set *agents, struct xt_agent_conn *run)
{
	struct xt_agent_set_node *node = run->node;
	bool was_resuming = node && node->is_resuming;

	if (node) {
		node->is_given_up |= strcmp(run->facts.ending, "misbehaved") == 0;
		node->is_missed = run->has_failed || was_resuming;
		node->wants_resuming = !was_resuming && xt_agent_conn_has_started(run);
		node->is_resuming = false;
	}
	if (was_resuming)
		agents->look_due_ns = 0;
	if (!run->has_failed)
		return;
	if (run->is_homes_fault) {
		xt_log_error(agents->plan.log, &run->error);
		agents->has_failed = true;
	} else if (!xt_agent_conn_has_started(run) || !node) {
		settle_early_failure(agents, run, node);
	} else {
		xt_note(&agents->plan.notes, run->error.tag, "%s; %s", run->error.text,
			was_resuming ? "the rest of its earlier run is missing"
				     : "the recording keeps what has arrived, and marks the gap");
	}
}

static bool is_missed(const struct xt_agent_set_node *node)
{
	return node->is_missed && !node->is_given_up && !node->is_resuming;
}

static void call_again(struct xt_agent_set *agents, struct xt_agent_set_node *node,
		       const struct xt_guest *guest)
{
	if (!agents->plan.overwrites)
		node->bytes_used +=
			xt_min(node->run->node_dir.bytes, agents->max_bytes - node->bytes_used);
	node->is_given_up =
		node->run_count == MAX_RUNS || agents->max_bytes - node->bytes_used < MIN_RUN_BYTES;
	if (node->is_given_up)
		xt_note(&agents->plan.notes, "limit",
			"%s is not called again, since it has used up --max-data or its %d runs",
			node->guest.name, MAX_RUNS);
	if (node->is_given_up)
		return;
	save_tail_cache(agents, node->run);
	call_node(agents, node, guest);
}

static void look_for_missed(struct xt_agent_set *agents)
{
	const struct xt_home *home = xt_guests_borrow_home(agents->plan.guests);
	struct xt_guest *list = NULL;
	struct xt_error err;
	size_t count = 0;

	XT_EACH (node, agents->nodes, agents->node_count) {
		if (!is_missed(node))
			continue;
		if (!list && xt_guests_list(agents->plan.guests, &list, &count, &err))
			return;

		const struct xt_guest *guest =
			xt_guests_find_again(list, count, node->guest.uuid, node->guest.name);
		if (!guest || xt_guest_check(guest, home, &err) ||
		    (*node->failed_instance &&
		     strcmp(guest->info.instance, node->failed_instance) == 0))
			continue;
		node->is_resuming = node->wants_resuming;
		if (node->is_resuming)
			xt_agent_protocol_call(node->run, guest);
		else
			call_again(agents, node, guest);
	}
	free(list);
}

/* Nothing closes the channel of a guest that has ended, and our mapping would keep it a zombie. */
static void look_for_ended(struct xt_agent_set *agents, bool has_news)
{
	uint64_t now_ns = xt_monotonic_ns();
	struct xt_error err;

	xt_error_set(&err, "destroyed", "the guest has shut down or been destroyed");
	for (size_t i = 0; i < agents->run_count; i++) {
		struct xt_agent_conn *run = agents->runs[i];
		bool is_overdue = run->anchoring.sent_tsc &&
				  now_ns - run->anchoring.sent_ns > LOOK_INTERVAL_NS;

		if (run->stage == XT_STAGE_OVER || !(has_news || is_overdue) ||
		    xt_guests_is_alive(agents->plan.guests, run->guest.domain))
			continue;
		/* Its last packets may still be in the ring. */
		for (int turns = 0; turns < 4 && xt_agent_protocol_step(run) == 0; turns++)
			continue;
		xt_agent_conn_cut(run, err.tag, &err);
		run->due_ns = 0;
	}
}

static uint64_t wait_for_work(struct xt_agent_set *agents, struct xt_loop *loop, struct pollfd *own,
			      size_t own_count, uint64_t deadline_ns)
{
	struct pollfd *news = &agents->fds[agents->run_count];
	uint64_t now_ns = xt_monotonic_ns();

	for (size_t i = 0; i < agents->run_count; i++) {
		uint64_t resume_ns = xt_ratelimit_resume_ns(&agents->runs[i]->ratelimit);
		bool is_throttled = resume_ns > now_ns;

		agents->fds[i] = is_throttled ? (struct pollfd){ -1 }
					      : xt_channel_pollfd(&agents->runs[i]->channel);
		deadline_ns =
			xt_min(deadline_ns, is_throttled ? resume_ns : agents->runs[i]->due_ns);
	}
	*news = (struct pollfd){ xt_guests_news_fd(agents->plan.guests), POLLIN, 0 };
	for (size_t i = 0; i < own_count; i++)
		news[1 + i] = own[i];
	xt_loop_wait(loop, agents->fds, agents->run_count + 1 + own_count, deadline_ns);
	for (size_t i = 0; i < own_count; i++)
		own[i] = news[1 + i];
	return xt_monotonic_ns();
}

static void serve_runs(struct xt_agent_set *agents, uint64_t now_ns)
{
	for (size_t i = 0; i < agents->run_count; i++) {
		struct xt_agent_conn *run = agents->runs[i];

		if (xt_ratelimit_resume_ns(&run->ratelimit) > now_ns)
			continue;
		if (agents->fds[i].revents)
			xt_agent_protocol_wake(run);
		else if (run->due_ns > now_ns && !xt_channel_backlog(&run->channel))
			continue;
		run->due_ns = xt_agent_protocol_step(run);
		if (run->stage == XT_STAGE_OVER && !run->is_settled) {
			run->is_settled = true;
			settle(agents, run);
		}
	}
}

void xt_agent_set_work(struct xt_agent_set *agents, struct xt_loop *loop, struct pollfd *own,
		       size_t own_count, uint64_t deadline_ns)
{
	assert(own_count <= XT_AGENT_SET_OWN_FDS);
	if (!agents->run_count) {
		xt_loop_wait(loop, own, own_count, deadline_ns);
		return;
	}

	xt_host_clock_renew(&agents->plan.clock);

	uint64_t marks_due_ns =
		xt_cpuid_sync_step(&agents->cpuid_sync, agents->runs, agents->run_count);
	if (!marks_due_ns)
		wake_all(agents);
	agents->plan.ending_count = 0;
	for (size_t i = 0; i < agents->run_count; i++) {
		struct xt_agent_conn *run = agents->runs[i];

		/* Somebody else has queued a message. */
		if (xt_channel_backlog(&run->channel))
			xt_channel_flush(&run->channel);
		run->due_ns = xt_min(run->due_ns, run->deadline_ns);
		agents->plan.ending_count +=
			run->stage >= XT_STAGE_STOPPING && run->stage <= XT_STAGE_PULLING;
	}

	uint64_t now_ns =
		wait_for_work(agents, loop, own, own_count,
			      xt_min(xt_min(deadline_ns, marks_due_ns), agents->look_due_ns));
	bool has_news = agents->fds[agents->run_count].revents;
	serve_runs(agents, now_ns);
	if (has_news)
		xt_guests_take_news(agents->plan.guests);
	if (!has_news && now_ns < agents->look_due_ns)
		return;
	look_for_ended(agents, has_news);
	if (agents->goal == XT_GOAL_RUNNING && !agents->has_failed && now_ns >= agents->look_due_ns)
		look_for_missed(agents);
	if (now_ns >= agents->look_due_ns)
		agents->look_due_ns = now_ns + LOOK_INTERVAL_NS;
}

void xt_agent_set_abandon(struct xt_agent_set *agents)
{
	struct xt_error err;

	xt_error_set(&err, "interrupted", "home was told not to wait for it");
	for (size_t i = 0; i < agents->run_count; i++)
		xt_agent_conn_cut(agents->runs[i], "silent", &err);
	wake_all(agents);
}

/* Why the recording lacks an unknown number of the node's events; or NULL. */
static const char *explain_incomplete(const struct xt_agent_conn *run)
{
	const struct xt_node_dir_facts *facts = &run->facts;
	bool has_guest_ended = strcmp(facts->ending, "destroyed") == 0;

	/* A guest's end is a thing to record, and home then has all that anybody could. */
	if (has_guest_ended && (facts->is_pulled || run->plan->follows))
		return NULL;
	if (!facts->is_pulled)
		return has_guest_ended
			       ? "the guest ended before its events were pulled; --follow pulls them as they come"
			       : "not all of its events were pulled";
	if (strcmp(facts->ending, "stopped") != 0)
		return "its run was cut short";
	return run->lacks_last_packets ? "it had lost its last packets" : NULL;
}

static void report_incomplete(struct xt_agent_set *agents, const struct xt_agent_conn *run)
{
	const char *cause = explain_incomplete(run);
	struct xt_error err;

	/* `xentrail pull` has done its work when it has fetched what there is. */
	if (!cause || !run->node)
		return;
	xt_error_set(&err, "incomplete", "the recording of %s is incomplete: %s", run->facts.name,
		     cause);
	xt_log_error(agents->plan.log, &err);
	agents->has_failed |= !agents->plan.is_best_effort;
}

static void report_run(struct xt_agent_set *agents, const struct xt_agent_conn *run)
{
	const struct xt_node_dir_facts *facts = &run->facts;
	const struct xt_node_dir *node_dir = &run->node_dir;
	uint64_t discarded = xt_node_dir_count_discarded(node_dir);
	uint64_t missing = xt_node_dir_count_missing(node_dir);

	xt_log_log(agents->plan.log, XTL_INFO,
		   "%s: %s event%s (%s) in nodes/%s; %s discarded%s%s%s", facts->name,
		   xt_format_count(node_dir->events).text, node_dir->events == 1 ? "" : "s",
		   xt_format_size(node_dir->bytes).text, node_dir->name,
		   xt_format_count(discarded).text, missing ? ", " : "",
		   missing ? xt_format_count(missing).text : "",
		   !missing	       ? ""
		   : facts->overwrites ? " overwritten"
				       : " missing");
	report_incomplete(agents, run);
	if (discarded && !facts->overwrites && node_dir->bytes + 64 * XT_KIB >= facts->max_bytes)
		xt_note(&agents->plan.notes, "max-data",
			"%s reached its limit of %s; raise --max-data or the agent's max-data, or add a filter",
			facts->name, xt_format_size(facts->max_bytes).text);
	if (!facts->is_pulled && strcmp(facts->ending, "misbehaved") != 0 &&
	    strcmp(run->error.tag, "no-run") != 0)
		xt_note(&agents->plan.notes, "not-pulled",
			"%s may still have events; once its agent answers, `xentrail pull %s` fetches them",
			facts->name, agents->plan.recording->path);
}

void xt_agent_set_conclude(struct xt_agent_set *agents)
{
	for (size_t i = 0; i < agents->run_count; i++) {
		save_tail_cache(agents, agents->runs[i]);
		if (xt_agent_conn_has_started(agents->runs[i]))
			report_run(agents, agents->runs[i]);
	}
}

void xt_agent_set_release(struct xt_agent_set *agents)
{
	xt_cpuid_sync_release(&agents->cpuid_sync);
	xt_host_clock_close(&agents->plan.clock);
	for (size_t i = 0; i < agents->run_count; i++) {
		xt_agent_conn_release(agents->runs[i]);
		free(agents->runs[i]);
	}
	for (size_t i = 0; i < agents->node_count; i++)
		free(agents->nodes[i].probes);
	free(agents->nodes);
	free(agents->runs);
	free(agents->fds);
}
