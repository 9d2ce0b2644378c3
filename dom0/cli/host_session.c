#include "dom0/cli/host_session.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "dom0/cli/node_select.h"
#include "dom0/session/agents/guest_match.h"
#include "dom0/session/process.h"
#include "formats/base/clock.h"
#include "formats/base/io.h"

/* A flight recorder must not run on, and overwrite what matters, for a node that is slow to stop.
 */
#define STOP_TIMEOUT_NS XT_NS_PER_S

static bool fail(struct xt_host_session *host_session, const struct xt_error *err)
{
	host_session->status = xt_console_fail(host_session->console, err);
	return false;
}

static void log_step(struct xt_host_session *host_session, int number, const char *text)
{
	if (host_session->options->node_count)
		xt_log_log(&host_session->log, XTL_DETAIL, "step %d: %s", number, text);
}

static void read_signals(struct xt_host_session *host_session)
{
	struct signalfd_siginfo signal;

	while (read(host_session->signals, &signal, sizeof(signal)) == sizeof(signal)) {
		if (signal.ssi_signo == SIGUSR1) {
			xt_snapshot_trigger_request_snapshot(host_session);
			continue;
		}
		host_session->is_asked_to_stop = true;
		host_session->stop_signals += signal.ssi_code != SI_QUEUE;
	}
}

static void show_progress(struct xt_host_session *host_session)
{
	const struct xt_agent_set *agents = &host_session->agents;
	bool is_stopping = agents->goal == XT_GOAL_OVER;
	uint64_t bytes = 0;
	size_t at_work = 0;
	char line[sizeof(host_session->capture_child.progress) + 96];

	for (size_t i = 0; i < agents->run_count; i++) {
		bytes += agents->runs[i]->node_dir.bytes;
		at_work += agents->runs[i]->stage != XT_STAGE_OVER;
	}

	int len = snprintf(line, sizeof(line), "%s",
			   is_stopping ? "" : host_session->capture_child.progress);
	if (agents->node_count)
		snprintf(line + len, sizeof(line) - len, "%s%zu of %zu nodes at work, %s pulled",
			 len ? "; " : "", at_work, agents->node_count, xt_format_size(bytes).text);
	if (!host_session->options->is_live)
		xt_console_show_live(host_session->console, line);
	if (host_session->has_started)
		xt_session_registry_update(host_session->registry,
					   is_stopping ? XT_SESSION_STOPPING : XT_SESSION_RECORDING,
					   line);
}

static void work(struct xt_host_session *host_session, uint64_t deadline_ns)
{
	struct pollfd fds[] = {
		{ host_session->signals, POLLIN, 0 },
		{ xt_capture_child_fd(&host_session->capture_child), POLLIN, 0 },
		{ host_session->snapshot.event_fd, POLLIN, 0 },
		{ host_session->live_reader ? xt_live_reader_event_fd(host_session->live_reader)
					    : -1,
		  POLLIN, 0 },
	};

	xt_agent_set_work(&host_session->agents, fds, XT_COUNT(fds),
			  xt_min(deadline_ns, host_session->snapshot_trigger_due_ns));
	if (fds[0].revents)
		read_signals(host_session);
	if (fds[1].revents)
		xt_capture_child_on(&host_session->capture_child, &host_session->log);
	if (fds[2].revents || fds[3].revents || xt_snapshot_trigger_is_busy(host_session))
		host_session->snapshot_trigger_due_ns = xt_snapshot_trigger_step(host_session);
	if (xt_monotonic_ns() >= host_session->progress_due_ns) {
		host_session->progress_due_ns = xt_monotonic_ns() + XT_NS_PER_S / 2;
		show_progress(host_session);
	}
	if (host_session->agents.has_failed || host_session->capture_child.has_failed)
		host_session->status = XT_EXIT_FAILED;
}

static bool may_go_on(const struct xt_host_session *host_session)
{
	return host_session->status == XT_EXIT_DONE && !host_session->is_asked_to_stop;
}

static bool reach_goal(struct xt_host_session *host_session, enum xt_agent_conn_goal goal)
{
	xt_agent_set_set_goal(&host_session->agents, goal);
	while (may_go_on(host_session) && !xt_agent_set_is_at_goal(&host_session->agents))
		work(host_session, UINT64_MAX);
	return may_go_on(host_session);
}

static bool choose_home(struct xt_host_session *host_session)
{
	const struct xt_host_options *options = host_session->options;
	struct xt_error err;

	if (xt_guests_open(&host_session->log, &host_session->agents.plan.guests, &err))
		return fail(host_session, &err);

	const struct xt_home *home = xt_guests_borrow_home(host_session->agents.plan.guests);
	if (xt_home_check(home, options->home, &err) || xt_home_check_clock(home, &err))
		return fail(host_session, &err);
	xt_log_log(&host_session->log, XTL_DETAIL, "step 1: home is %s, domain %u%s", home->name,
		   home->domain, home->domain ? ", which traces nodes only" : "");
	if (home->domain && (options->trigger_wait_ns || host_session->capture.on_crash)) {
		xt_error_set(&err, "not-dom0", "%s needs the hypervisor; record in dom0",
			     options->trigger_wait_ns ? "--trigger-wait" : "--on-crash");
		return fail(host_session, &err);
	}
	if (home->domain)
		xt_capture_child_dismiss(&host_session->capture_child);
	if (xt_recording_writer_create(&host_session->recording, options->record.session.path,
				       &(struct xt_recording_writer_origin){
					       home->domain, home->cpu_khz, xt_read_tsc() },
				       &err))
		return fail(host_session, &err);
	host_session->recording.reserve_bytes = options->record.session.output.reserve_bytes;
	return true;
}

static void list_nodes_in_registry(struct xt_host_session *host_session)
{
	const struct xt_agent_set *agents = &host_session->agents;
	const char **names = calloc(agents->node_count + 1, sizeof(*names));

	for (size_t i = 0; names && i < agents->node_count; i++)
		names[i] = agents->nodes[i].guest.name;
	if (names)
		xt_session_registry_set_nodes(host_session->registry, names, agents->node_count);
	free(names);
}

static bool arm_nodes(struct xt_host_session *host_session)
{
	struct xt_agent_set *agents = &host_session->agents;
	size_t armed = 0;
	struct xt_error err;

	log_step(host_session, 2, "finding the agents in xenstore");
	if (xt_node_select(agents, host_session->options, &err))
		return fail(host_session, &err);
	list_nodes_in_registry(host_session);
	log_step(host_session, 3, "sending the probes");
	xt_agent_set_call_nodes(agents);
	if (!reach_goal(host_session, XT_GOAL_ARMED))
		return false;
	log_step(host_session, 4, "agreeing how much each node keeps, and aligning the clocks");
	if (!reach_goal(host_session, XT_GOAL_READY))
		return false;
	for (size_t i = 0; i < agents->run_count; i++)
		armed += agents->runs[i]->stage == XT_STAGE_READY ? agents->runs[i]->probes_armed
								  : 0;
	if (!armed && !host_session->capture_child.pid) {
		xt_error_set(&err, "nothing-armed",
			     "no probe is armed anywhere, so there is nothing to record");
		return fail(host_session, &err);
	}
	return xt_recording_writer_save(&host_session->recording, false, &err) == 0 ||
	       fail(host_session, &err);
}

static bool confirm_nodes(struct xt_host_session *host_session)
{
	const struct xt_agent_set *agents = &host_session->agents;
	struct xt_error err;

	for (size_t i = 0; !agents->plan.is_best_effort && i < agents->node_count; i++) {
		if (agents->nodes[i].run->stage == XT_STAGE_RUNNING)
			continue;
		xt_error_set(&err, "not-started",
			     "%s did not start; --best-effort would go on without it",
			     agents->nodes[i].guest.name);
		return fail(host_session, &err);
	}
	return true;
}

static bool start(struct xt_host_session *host_session)
{
	struct xt_capture_child *capture_child = &host_session->capture_child;
	struct xt_error err;

	log_step(host_session, 5, "starting");
	if (host_session->live_reader)
		host_session->status = xt_live_reader_start(host_session->live_reader);
	if (!may_go_on(host_session))
		return false;
	host_session->is_looking_out = host_session->live_reader;
	host_session->has_hypervisor = capture_child->pid;
	if (capture_child->pid)
		xt_capture_child_start(capture_child);
	while (may_go_on(host_session) && capture_child->pid && !capture_child->is_recording)
		work(host_session, UINT64_MAX);
	if (!may_go_on(host_session) || !reach_goal(host_session, XT_GOAL_RUNNING) ||
	    !confirm_nodes(host_session))
		return false;
	log_step(host_session, 6, "all have started, home too, and each saves its data locally");
	if (host_session->agents.plan.follows && !host_session->capture.flight_bytes)
		log_step(host_session, 7, "pulling the data as it is made");
	if (host_session->capture.flight_bytes)
		xt_note(&host_session->notes, "armed",
			"the flight recorder is armed; `kill -USR1 %d` or `xentrail snapshot` saves it",
			getpid());
	host_session->has_started = true;
	show_progress(host_session);
	if (xt_ready_file_write(host_session->options->record.session.ready_path,
				&host_session->ready_fd, &err))
		return fail(host_session, &err);
	xt_ready_file_confirm(host_session->ready_fd);
	return true;
}

static void record(struct xt_host_session *host_session)
{
	uint64_t duration_ns = host_session->options->record.session.duration_ns;
	uint64_t now_ns = xt_monotonic_ns();
	uint64_t end_ns =
		duration_ns ? now_ns + xt_min(duration_ns, UINT64_MAX - now_ns) : UINT64_MAX;

	while (may_go_on(host_session) && xt_monotonic_ns() < end_ns &&
	       (host_session->capture_child.pid || !host_session->has_hypervisor))
		work(host_session, end_ns);
	xt_ready_file_withdraw(host_session->options->record.session.ready_path,
			       &host_session->ready_fd);
	/* A trigger's --after is cut short. */
	if (host_session->snapshot_due_ns != UINT64_MAX)
		host_session->snapshot_due_ns = 0;
	host_session->snapshot_trigger_due_ns = 0;
	host_session->next_trigger_ns = UINT64_MAX;
	while (xt_snapshot_trigger_is_busy(host_session) && host_session->stop_signals < 2)
		work(host_session, UINT64_MAX);
}

static bool have_nodes_stopped(const struct xt_agent_set *agents)
{
	for (size_t i = 0; i < agents->run_count; i++) {
		if (agents->runs[i]->stage >= XT_STAGE_STARTING &&
		    agents->runs[i]->stage <= XT_STAGE_STOPPING)
			return false;
	}
	return true;
}

static void wind_down(struct xt_host_session *host_session)
{
	uint64_t began_ns = xt_monotonic_ns();
	bool has_given_up = false;
	bool has_explained = false;

	if (host_session->has_started)
		log_step(host_session, 7, "stopping, and pulling the data");
	xt_agent_set_set_goal(&host_session->agents, XT_GOAL_OVER);
	while (!have_nodes_stopped(&host_session->agents) &&
	       xt_monotonic_ns() < began_ns + STOP_TIMEOUT_NS)
		work(host_session, began_ns + STOP_TIMEOUT_NS);
	if (host_session->is_looking_out)
		xt_live_reader_stop_xen(host_session->live_reader);
	xt_capture_child_stop(&host_session->capture_child, false);
	while (host_session->capture_child.pid || !xt_agent_set_is_at_goal(&host_session->agents)) {
		if (host_session->stop_signals > 1 && !has_given_up) {
			has_given_up = true;
			xt_agent_set_abandon(&host_session->agents);
			xt_capture_child_stop(&host_session->capture_child, true);
		}
		work(host_session, UINT64_MAX);
		if (!has_explained && xt_monotonic_ns() > began_ns + 3 * STOP_TIMEOUT_NS &&
		    !xt_agent_set_is_at_goal(&host_session->agents)) {
			has_explained = true;
			xt_note(&host_session->notes, "waiting",
				"waiting for the nodes; two Ctrl-Cs in all leave their data for `xentrail pull`");
		}
	}
	xt_console_show_live(host_session->console, NULL);
}

static void conclude(struct xt_host_session *host_session)
{
	struct xt_error err;

	if (host_session->is_looking_out)
		xt_live_reader_finish(host_session->live_reader);
	xt_snapshot_trigger_end(host_session);
	xt_agent_set_conclude(&host_session->agents);
	if (host_session->agents.has_failed)
		host_session->status = XT_EXIT_FAILED;
	if (!host_session->has_started && host_session->status == XT_EXIT_DONE) {
		xt_error_set(&err, "interrupted", "stopped before recording had begun");
		fail(host_session, &err);
	}
	if (!host_session->has_started)
		xt_recording_writer_discard(&host_session->recording);
	if (host_session->has_started && host_session->options->node_count &&
	    xt_recording_writer_save(&host_session->recording, true, &err))
		fail(host_session, &err);
}

static bool enter_registry(struct xt_host_session *host_session)
{
	const struct xt_host_options *options = host_session->options;
	const char **probes = calloc(options->probe_count + 1, sizeof(*probes));
	struct xt_session_facts facts = {
		.name = options->record.name,
		.output = options->record.session.path,
		.selection = options->record.session.selection,
		.probes = probes,
		.is_flight_recorder = options->record.session.flight_bytes,
		.is_complete_host = options->node_count,
	};
	struct xt_error err;

	for (; probes && facts.probe_count < options->probe_count; facts.probe_count++)
		probes[facts.probe_count] = options->probes[facts.probe_count].text;

	int result = xt_session_registry_enter(XT_SESSION_REGISTRY_DIR, &facts,
					       &host_session->registry, &err);
	free(probes);
	host_session->console->copy = xt_session_registry_log;
	host_session->console->copy_context = host_session->registry;
	return !xt_session_registry_is_refusal(&facts, result) || fail(host_session, &err);
}

static bool fork_capture_child(struct xt_host_session *host_session)
{
	struct xt_session_options *capture = &host_session->capture;
	struct xt_error err;

	*capture = host_session->options->record.session;
	capture->duration_ns = 0;
	capture->ready_path = NULL;
	capture->is_capture_child = true;
	if (host_session->options->node_count) {
		size_t len = strlen(capture->path);

		while (len > 1 && capture->path[len - 1] == '/')
			len--;
		snprintf(host_session->recording_path, sizeof(host_session->recording_path), "%.*s",
			 (int)len, capture->path);
		snprintf(host_session->capture_path, sizeof(host_session->capture_path),
			 "%s/xen.trace", host_session->recording_path);
		capture->recording_path = host_session->recording_path;
		capture->path = host_session->capture_path;
	}
	host_session->signals = xt_take_signals(SIGALRM, &err);
	if (host_session->signals < 0 ||
	    xt_capture_child_fork(&host_session->capture_child, capture, &host_session->log, &err))
		return fail(host_session, &err);
	xt_session_registry_set_collector(host_session->registry, host_session->capture_child.pid);
	return true;
}

static bool prepare(struct xt_host_session *host_session)
{
	const struct xt_host_options *options = host_session->options;
	const struct xt_session_options *session = &options->record.session;
	struct xt_error err;

	xt_allow_many_files();
	host_session->agents = (struct xt_agent_set){
		.plan = { .log = &host_session->log,
			  .notes = host_session->notes,
			  .recording = &host_session->recording,
			  .timeout_ns = options->timeout_ns,
			  .is_best_effort = options->is_best_effort,
			  /* A guest that has crashed can no longer be pulled. */
			  .follows = options->follows || session->on_crash,
			  .overwrites = session->flight_bytes,
			  .keep_ns = session->keep_ns },
		.max_bytes = options->max_bytes,
		.cpuid_sync.pages = session->pages,
	};
	if (!enter_registry(host_session) || !fork_capture_child(host_session) ||
	    (options->node_count && !choose_home(host_session)))
		return false;
	if (xt_snapshot_trigger_prepare(host_session, &err))
		return fail(host_session, &err);
	return !options->node_count || arm_nodes(host_session);
}

int xt_conduct(const struct xt_host_options *options, struct xt_console *console)
{
	struct xt_host_session host_session = { .options = options,
						.console = console,
						.signals = -1,
						.ready_fd = -1,
						.snapshot.event_fd = -1,
						.snapshot_due_ns = UINT64_MAX,
						.snapshot_trigger_due_ns = UINT64_MAX };

	xt_log_init(&host_session.log, options->record.verbose, xt_console_log, console);
	host_session.notes = xt_log_notes(&host_session.log);
	if (prepare(&host_session) && start(&host_session))
		record(&host_session);
	wind_down(&host_session);
	conclude(&host_session);

	xt_agent_set_release(&host_session.agents);
	bool is_alone = xt_live_reader_destroy(host_session.live_reader);
	if (is_alone)
		xt_xen_close(host_session.xen);
	xt_guests_close(host_session.agents.plan.guests);
	xt_recording_writer_release(&host_session.recording);
	xt_close(&host_session.snapshot.event_fd);
	xt_close(&host_session.signals);
	console->copy = NULL;
	xt_session_registry_leave(host_session.registry, host_session.status);
	/* A thread that is stuck on its output may yet use our stack. */
	if (!is_alone)
		_exit(host_session.status);
	return host_session.status;
}
