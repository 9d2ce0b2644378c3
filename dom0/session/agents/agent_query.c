#include "dom0/session/agents/agent_query.h"

#include <stdlib.h>

#include "dom0/session/agents/agent_protocol.h"
#include "dom0/session/agents/agent_set.h"
#include "dom0/session/agents/guest_match.h"
#include "formats/base/io.h"
#include "formats/base/words.h"

struct query {
	struct xt_agent_set agents;
	struct xt_recording_writer recording;
	struct xt_guest *guests;
	size_t guest_count;
};

static int find_guests(struct query *query, struct xt_error *err)
{
	struct xt_agent_conn_plan *plan = &query->agents.plan;

	plan->notes = xt_log_notes(plan->log);
	plan->recording = &query->recording;
	return xt_guests_open(plan->log, &plan->guests, err)
		       ?: xt_guests_list(plan->guests, &query->guests, &query->guest_count, err);
}

/* No signal is taken, since a pull that is killed can be resumed. */
static void wait_for_runs(struct xt_agent_set *agents)
{
	while (!xt_agent_set_is_at_goal(agents))
		xt_agent_set_work(agents, &(struct xt_loop){ 0 }, NULL, 0, UINT64_MAX);
}

static int list_probes(struct query *query, const char *node, const char *pattern,
		       struct xt_error *err)
{
	struct xt_agent_set *agents = &query->agents;

	if (find_guests(query, err))
		return -EIO;

	const struct xt_guest *guest = xt_guests_find(query->guests, query->guest_count, node, err);
	if (!guest || xt_guest_check(guest, xt_guests_borrow_home(agents->plan.guests), err))
		return -ENOENT;

	struct xt_agent_conn *run = xt_agent_set_add_run(agents);
	if (!run)
		return 0;
	run->pattern = pattern;
	xt_agent_protocol_call(run, guest);
	wait_for_runs(agents);
	if (!run->name_count && !agents->has_failed)
		return XT_FAIL(
			err, ENOENT, "no-match",
			"%s has no probe that matches \"%s\"; try a glob, as in '*tcp_send*'",
			guest->name, run->pattern);
	return 0;
}

static int resume(struct query *query, const char *dir, struct xt_error *err)
{
	struct xt_agent_set *agents = &query->agents;
	struct xt_node_dir_facts facts;
	struct xt_node_dir node_dir;

	int result = xt_node_dir_reopen(&node_dir, &query->recording, dir, &facts, err);
	if (result || facts.is_pulled || strcmp(facts.ending, "misbehaved") == 0) {
		xt_node_dir_release(&node_dir);
		return result;
	}

	const struct xt_guest *guest =
		xt_guests_find_again(query->guests, query->guest_count, facts.uuid, facts.name);
	result = guest ? xt_guest_check(guest, xt_guests_borrow_home(agents->plan.guests), err)
		       : XT_FAIL(err, ENOENT, "no-such-domain",
				 "%s is not running, so the rest of nodes/%s cannot be fetched",
				 facts.name, dir);

	struct xt_agent_conn *run = result ? NULL : xt_agent_set_add_run(agents);
	if (!run) {
		xt_node_dir_release(&node_dir);
		return result;
	}
	run->facts = facts;
	run->node_dir = node_dir;
	xt_agent_protocol_call(run, guest);
	return 0;
}

static int pull(struct query *query, const char *path, uint64_t reserve_bytes, struct xt_error *err)
{
	struct xt_agent_set *agents = &query->agents;
	struct xt_words names;

	if (xt_recording_writer_reopen(&query->recording, path, err) || find_guests(query, err))
		return -EIO;
	if (!xt_guests_borrow_home(agents->plan.guests)->domain &&
	    xt_host_clock_open(&agents->plan.clock, agents->plan.log, 0, err))
		return -EIO;
	query->recording.reserve_bytes = reserve_bytes;
	xt_allow_many_files();
	if (xt_words_list_dir(&names, query->recording.nodes, ".", ""))
		return XT_FAIL_ERRNO(err, "cannot-open", "cannot list %s/nodes",
				     query->recording.path);
	XT_EACH (name, names.list, names.count) {
		if (resume(query, *name, err)) {
			xt_log_error(agents->plan.log, err);
			agents->has_failed = true;
		}
	}
	xt_words_release(&names);
	wait_for_runs(agents);
	xt_agent_set_conclude(agents);
	if (!agents->run_count && !agents->has_failed)
		xt_log_log(agents->plan.log, XTL_INFO, "%s has all its nodes' data already",
			   query->recording.path);
	return agents->run_count ? xt_recording_writer_list_pulled(&query->recording, err) : 0;
}

static bool conclude(struct query *query, int result, const struct xt_error *err)
{
	if (result)
		xt_log_error(query->agents.plan.log, err);
	xt_agent_set_release(&query->agents);
	xt_guests_close(query->agents.plan.guests);
	xt_recording_writer_release(&query->recording);
	free(query->guests);
	return !result && !query->agents.has_failed;
}

bool xt_agent_query_probes(const char *node, const char *pattern, uint64_t timeout_ns,
			   void (*found)(const char *probe, const char *fields), struct xt_log *log)
{
	struct query query = { .agents.plan = { log, .listener.named = found,
						.timeout_ns = timeout_ns } };
	struct xt_error err;

	return conclude(&query, list_probes(&query, node, pattern, &err), &err);
}

bool xt_agent_query_pull(const char *path, uint64_t timeout_ns, uint64_t reserve_bytes,
			 struct xt_log *log)
{
	struct query query = { .agents.plan = { log, .timeout_ns = timeout_ns } };
	struct xt_error err;

	return conclude(&query, pull(&query, path, reserve_bytes, &err), &err);
}
