#include "dom0/home/nodes/crew.h"

#include <stdio.h>
#include <stdlib.h>

#include "dom0/home/nodes/choice.h"
#include "formats/base/clock.h"

#define LOOK_INTERVAL_NS XT_NS_PER_S
#define ECHO_BYTES_OF_ALL (64 * XT_MIB)

enum {
	/* So that a guest which keeps restarting its agent fills no disk. */
	MOST_RUNS = 16,
	LEAST_RUN_BYTES = 64 * 1024,
};

struct xt_crew_place {
	uint64_t due_ns;
	bool is_settled; /* its end has been dealt with */
};

struct xt_remote *xt_crew_add_run(struct xt_crew *crew)
{
	struct pollfd *fds =
		realloc(crew->fds, (crew->run_count + 2 + XT_CREW_OWN_FDS) * sizeof(*crew->fds));
	struct xt_remote *run = calloc(1, sizeof(*run));

	crew->fds = fds ?: crew->fds;
	if (!fds || !run || !xt_array_grow(&crew->places, crew->run_count, sizeof(*crew->places)) ||
	    !xt_array_grow(&crew->runs, crew->run_count, sizeof(struct xt_remote *))) {
		xt_log_say(crew->plan.log, XTL_ERROR, "out of memory [no-memory]");
		crew->has_failed = true;
		free(run);
		return NULL;
	}
	run->plan = &crew->plan;
	run->goal = crew->goal;
	crew->marker.plan = &crew->plan;
	crew->runs[crew->run_count++] = run;
	return run;
}

static void save_echo(struct xt_crew *crew, struct xt_remote *run)
{
	struct xt_error err;

	if (xt_remote_save_echo(run, &err)) {
		xt_log_error(crew->plan.log, &err);
		crew->has_failed = true;
	}
	xt_echo_release(&run->echo);
}

static void call_node(struct xt_crew *crew, struct xt_crew_node *node, const struct xt_guest *guest)
{
	struct xt_remote *run = xt_crew_add_run(crew);
	if (!run)
		return;

	run->owner = node;
	run->probes = node->probes;
	run->probe_count = node->probe_count;
	run->facts.max_bytes = crew->max_bytes - node->bytes_used;
	/* A guest that was renamed keeps the name by which it was chosen. */
	snprintf(run->facts.name, sizeof(run->facts.name), "%s", node->guest.name);
	node->run = run;
	node->is_missed = false;
	node->run_count++;
	xt_remote_call(run, guest);
}

void xt_crew_call_nodes(struct xt_crew *crew)
{
	crew->plan.echo_bytes = ECHO_BYTES_OF_ALL / xt_max(crew->node_count, 1);
	for (size_t i = 0; i < crew->node_count; i++)
		call_node(crew, &crew->nodes[i], &crew->nodes[i].guest);
}

static void wake_all(struct xt_crew *crew)
{
	for (size_t i = 0; i < crew->run_count; i++)
		crew->places[i].due_ns = 0;
}

void xt_crew_set_goal(struct xt_crew *crew, enum xt_remote_goal goal)
{
	crew->goal = goal;
	crew->look_due_ns = 0;
	for (size_t i = 0; i < crew->run_count; i++)
		crew->runs[i]->goal = goal;
	wake_all(crew);
}

bool xt_crew_is_at_goal(const struct xt_crew *crew)
{
	static const enum xt_remote_stage stages[] = { [XT_GOAL_ARMED] = XT_STAGE_ARMED,
						       [XT_GOAL_READY] = XT_STAGE_READY,
						       [XT_GOAL_RUNNING] = XT_STAGE_RUNNING,
						       [XT_GOAL_OVER] = XT_STAGE_OVER };

	for (size_t i = 0; i < crew->run_count; i++) {
		enum xt_remote_stage stage = crew->runs[i]->stage;

		if (stage == XT_STAGE_OVER ? !crew->places[i].is_settled
					   : stage != stages[crew->goal])
			return false;
	}
	return true;
}

bool xt_crew_is_in_snapshot(const struct xt_crew *crew)
{
	for (size_t i = 0; i < crew->run_count; i++) {
		if (crew->runs[i]->snapshot.recording)
			return true;
	}
	return false;
}

/* A run that the session had counted on, and that never started. */
static void settle_early_failure(struct xt_crew *crew, struct xt_remote *run,
				 struct xt_crew_node *node)
{
	if (node && (node->run_count > 1 || crew->plan.is_best_effort)) {
		xt_note(&crew->plan.notes, run->error.tag, "%s; going on without it",
			run->error.text);
		xt_archive_leave_out(crew->plan.recording, run->facts.name, &run->error);
		snprintf(node->failed_instance, sizeof(node->failed_instance), "%s",
			 run->guest.card.instance);
		return;
	}
	xt_log_error(crew->plan.log, &run->error);
	crew->has_failed = true;
}

static void settle(struct xt_crew *crew, struct xt_remote *run)
{
	struct xt_crew_node *node = run->owner;
	bool was_resuming = node && node->is_resuming;

	if (node) {
		node->is_given_up |= strcmp(run->facts.ending, "misbehaved") == 0;
		node->is_missed = run->has_failed || was_resuming;
		node->wants_resuming = !was_resuming && xt_remote_has_started(run);
		node->is_resuming = false;
	}
	if (was_resuming)
		crew->look_due_ns = 0;
	if (!run->has_failed)
		return;
	if (run->is_homes_fault) {
		xt_log_error(crew->plan.log, &run->error);
		crew->has_failed = true;
	} else if (!xt_remote_has_started(run) || !node) {
		settle_early_failure(crew, run, node);
	} else {
		xt_note(&crew->plan.notes, run->error.tag, "%s; %s", run->error.text,
			was_resuming ? "the rest of its earlier run is missing"
				     : "the recording keeps what has arrived, and marks the gap");
	}
}

static bool is_missed(const struct xt_crew_node *node)
{
	return node->is_missed && !node->is_given_up && !node->is_resuming;
}

static void resume_node(struct xt_crew *crew, struct xt_crew_node *node,
			const struct xt_guest *guest)
{
	for (size_t i = 0; i < crew->run_count; i++) {
		if (crew->runs[i] == node->run)
			crew->places[i] = (struct xt_crew_place){ 0 };
	}
	node->is_resuming = true;
	xt_remote_call(node->run, guest);
}

static void call_again(struct xt_crew *crew, struct xt_crew_node *node,
		       const struct xt_guest *guest)
{
	if (!crew->plan.overwrites)
		node->bytes_used +=
			xt_min(node->run->depot.bytes, crew->max_bytes - node->bytes_used);
	node->is_given_up = node->run_count == MOST_RUNS ||
			    crew->max_bytes - node->bytes_used < LEAST_RUN_BYTES;
	if (node->is_given_up)
		xt_note(&crew->plan.notes, "limit",
			"%s is not called again, since it has used up --max-data or its %d runs",
			node->guest.name, MOST_RUNS);
	if (node->is_given_up)
		return;
	save_echo(crew, node->run);
	call_node(crew, node, guest);
}

static void look_for_missed(struct xt_crew *crew)
{
	const struct xt_home *home = xt_guests_borrow_home(crew->plan.guests);
	struct xt_guest *list = NULL;
	struct xt_error err;
	size_t count = 0;

	for (struct xt_crew_node *node = crew->nodes; node < crew->nodes + crew->node_count;
	     node++) {
		if (!is_missed(node))
			continue;
		if (!list && xt_guests_list(crew->plan.guests, &list, &count, &err))
			return;

		const struct xt_guest *guest =
			xt_guests_find_again(list, count, node->guest.uuid, node->guest.name);
		if (guest && xt_guest_check(guest, home, &err) == 0 &&
		    (!*node->failed_instance ||
		     strcmp(guest->card.instance, node->failed_instance) != 0))
			(node->wants_resuming ? resume_node : call_again)(crew, node, guest);
	}
	free(list);
}

/* Nothing closes the channel of a guest that has ended, and our mapping would keep it a zombie. */
static void look_for_ended(struct xt_crew *crew, bool has_news)
{
	uint64_t now_ns = xt_monotonic_ns();
	struct xt_error err;

	xt_error_set(&err, "destroyed", "the guest has shut down or been destroyed");
	for (size_t i = 0; i < crew->run_count; i++) {
		struct xt_remote *run = crew->runs[i];
		bool is_overdue = run->anchoring.sent_tsc &&
				  now_ns - run->anchoring.sent_ns > LOOK_INTERVAL_NS;

		if (run->stage == XT_STAGE_OVER || !(has_news || is_overdue) ||
		    xt_guests_is_alive(crew->plan.guests, run->guest.domain))
			continue;
		/* Its last packets may still be in the ring. */
		for (int turns = 0; turns < 4 && xt_remote_step(run) == 0; turns++)
			continue;
		xt_remote_cut(run, err.tag, &err);
		crew->places[i].due_ns = 0;
	}
}

static uint64_t wait_for_work(struct xt_crew *crew, struct pollfd *own, size_t own_count,
			      uint64_t deadline_ns)
{
	struct pollfd *news = &crew->fds[crew->run_count];
	uint64_t now_ns = xt_monotonic_ns();

	for (size_t i = 0; i < crew->run_count; i++) {
		uint64_t rest_end_ns = xt_allowance_rest_end_ns(&crew->runs[i]->allowance);
		bool is_resting = rest_end_ns > now_ns;

		crew->fds[i] = is_resting ? (struct pollfd){ -1 }
					  : xt_channel_pollfd(&crew->runs[i]->channel);
		deadline_ns =
			xt_min(deadline_ns, is_resting ? rest_end_ns : crew->places[i].due_ns);
	}
	*news = (struct pollfd){ xt_guests_news_fd(crew->plan.guests), POLLIN, 0 };
	for (size_t i = 0; i < own_count; i++)
		news[1 + i] = own[i];
	poll(crew->fds, crew->run_count + 1 + own_count, xt_poll_timeout_ms(deadline_ns));
	for (size_t i = 0; i < own_count; i++)
		own[i] = news[1 + i];
	return xt_monotonic_ns();
}

static void serve_runs(struct xt_crew *crew, uint64_t now_ns)
{
	for (size_t i = 0; i < crew->run_count; i++) {
		struct xt_crew_place *place = &crew->places[i];
		struct xt_remote *run = crew->runs[i];

		if (xt_allowance_rest_end_ns(&run->allowance) > now_ns)
			continue;
		if (crew->fds[i].revents)
			xt_remote_wake(run);
		else if (place->due_ns > now_ns && !xt_channel_backlog(&run->channel))
			continue;
		place->due_ns = xt_remote_step(run);
		if (run->stage == XT_STAGE_OVER && !place->is_settled) {
			place->is_settled = true;
			settle(crew, run);
		}
	}
}

void xt_crew_work(struct xt_crew *crew, struct pollfd *own, size_t own_count, uint64_t deadline_ns)
{
	if (!crew->run_count) {
		poll(own, own_count, xt_poll_timeout_ms(deadline_ns));
		return;
	}

	uint64_t marks_due_ns = xt_marker_step(&crew->marker, crew->runs, crew->run_count);
	if (!marks_due_ns)
		wake_all(crew);
	crew->plan.ending_count = 0;
	for (size_t i = 0; i < crew->run_count; i++) {
		struct xt_remote *run = crew->runs[i];

		/* Somebody else has queued a message. */
		if (xt_channel_backlog(&run->channel))
			xt_channel_flush(&run->channel);
		crew->places[i].due_ns = xt_min(crew->places[i].due_ns, run->deadline_ns);
		crew->plan.ending_count +=
			run->stage >= XT_STAGE_STOPPING && run->stage <= XT_STAGE_PULLING;
	}

	uint64_t now_ns = wait_for_work(
		crew, own, own_count, xt_min(xt_min(deadline_ns, marks_due_ns), crew->look_due_ns));
	bool has_news = crew->fds[crew->run_count].revents;
	serve_runs(crew, now_ns);
	if (has_news)
		xt_guests_take_news(crew->plan.guests);
	if (!has_news && now_ns < crew->look_due_ns)
		return;
	look_for_ended(crew, has_news);
	if (crew->goal == XT_GOAL_RUNNING && !crew->has_failed && now_ns >= crew->look_due_ns)
		look_for_missed(crew);
	if (now_ns >= crew->look_due_ns)
		crew->look_due_ns = now_ns + LOOK_INTERVAL_NS;
}

void xt_crew_abandon(struct xt_crew *crew)
{
	struct xt_error err;

	xt_error_set(&err, "interrupted", "home was told not to wait for it");
	for (size_t i = 0; i < crew->run_count; i++)
		xt_remote_cut(crew->runs[i], "silent", &err);
	wake_all(crew);
}

/* Why the recording lacks an unknown number of the node's events; or NULL. */
static const char *explain_incomplete(const struct xt_remote *run)
{
	const struct xt_depot_facts *facts = &run->facts;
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

static void report_incomplete(struct xt_crew *crew, const struct xt_remote *run)
{
	const char *cause = explain_incomplete(run);
	struct xt_error err;

	/* `xentrail pull` has done its work when it has fetched what there is. */
	if (!cause || !run->owner)
		return;
	xt_error_set(&err, "incomplete", "the recording of %s is incomplete: %s", run->facts.name,
		     cause);
	xt_log_error(crew->plan.log, &err);
	crew->has_failed |= !crew->plan.is_best_effort;
}

static void report_run(struct xt_crew *crew, const struct xt_remote *run)
{
	const struct xt_depot_facts *facts = &run->facts;
	const struct xt_depot *depot = &run->depot;
	uint64_t discarded = xt_depot_count_discarded(depot);
	uint64_t missing = xt_depot_count_missing(depot);

	xt_log_say(crew->plan.log, XTL_INFO, "%s: %s event%s (%s) in nodes/%s; %s discarded%s%s%s",
		   facts->name, xt_format_count(depot->events).text, depot->events == 1 ? "" : "s",
		   xt_format_size(depot->bytes).text, depot->name, xt_format_count(discarded).text,
		   missing ? ", " : "", missing ? xt_format_count(missing).text : "",
		   !missing	       ? ""
		   : facts->overwrites ? " overwritten"
				       : " missing");
	report_incomplete(crew, run);
	if (discarded && !facts->overwrites && depot->bytes + 64 * XT_KIB >= facts->max_bytes)
		xt_note(&crew->plan.notes, "max-data",
			"%s reached its limit of %s; raise --max-data or the agent's max-data, or add a filter",
			facts->name, xt_format_size(facts->max_bytes).text);
	if (!facts->is_pulled && strcmp(facts->ending, "misbehaved") != 0 &&
	    strcmp(run->error.tag, "no-run") != 0)
		xt_note(&crew->plan.notes, "not-pulled",
			"%s may still have events; once its agent answers, `xentrail pull %s` fetches them",
			facts->name, crew->plan.recording->path);
}

void xt_crew_conclude(struct xt_crew *crew)
{
	for (size_t i = 0; i < crew->run_count; i++) {
		save_echo(crew, crew->runs[i]);
		if (xt_remote_has_started(crew->runs[i]))
			report_run(crew, crew->runs[i]);
	}
}

void xt_crew_release(struct xt_crew *crew)
{
	xt_marker_release(&crew->marker);
	for (size_t i = 0; i < crew->run_count; i++) {
		xt_remote_release(crew->runs[i]);
		free(crew->runs[i]);
	}
	for (size_t i = 0; i < crew->node_count; i++)
		free(crew->nodes[i].probes);
	free(crew->nodes);
	free(crew->runs);
	free(crew->places);
	free(crew->fds);
}
