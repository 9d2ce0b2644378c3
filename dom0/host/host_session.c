#include "dom0/host/host_session.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "dom0/host/live_feed.h"
#include "dom0/session/agents/guest_match.h"
#include "dom0/session/ready_file.h"
#include "formats/base/clock.h"
#include "formats/base/io.h"

/* A flight recorder must not go on overwriting what matters while a node is slow to stop. */
#define STOP_TIMEOUT_NS XT_NS_PER_S
#define PROGRESS_INTERVAL_NS (XT_NS_PER_S / 2)

struct session {
	const struct xt_host_options *options;
	struct xt_session_registry *registry;
	struct xt_log *log;
	struct xt_loop loop;
	struct xt_ready_file ready_file;
	bool has_nodes;
	bool has_started;
	int status;

	struct xt_session_options capture;
	char recording_path[PATH_MAX];
	char capture_path[PATH_MAX + 16];
	struct xt_capture_child child;
	bool has_hypervisor;
	struct xt_recording_writer recording;
	struct xt_agent_set agents;

	struct xt_xen *xen;
	struct xt_cpuset cpus;
	struct xt_live_reader *live_reader;
	bool is_reading_live;
	struct xt_snapshot_trigger trigger;
	uint64_t trigger_due_ns;
};

static bool fail(struct session *session, const struct xt_error *err)
{
	xt_log_error(session->log, err);
	session->status = EXIT_FAILURE;
	return false;
}

static void log_step(struct session *session, int number, const char *text)
{
	if (session->has_nodes)
		xt_log_log(session->log, XTL_DETAIL, "step %d: %s", number, text);
}

static void on_snapshot(void *context)
{
	xt_snapshot_trigger_request(&((struct session *)context)->trigger);
}

static void show_progress(void *context)
{
	struct session *session = context;
	const struct xt_agent_set *agents = &session->agents;
	bool is_stopping = agents->goal == XT_GOAL_OVER;
	uint64_t bytes = 0;
	size_t at_work = 0;
	char line[sizeof(session->child.progress) + 96];

	for (size_t i = 0; i < agents->run_count; i++) {
		bytes += agents->runs[i]->node_dir.bytes;
		at_work += agents->runs[i]->stage != XT_STAGE_OVER;
	}

	int len = snprintf(line, sizeof(line), "%s", is_stopping ? "" : session->child.progress);
	if (agents->node_count)
		snprintf(line + len, sizeof(line) - len, "%s%zu of %zu nodes at work, %s pulled",
			 len ? "; " : "", at_work, agents->node_count, xt_format_size(bytes).text);
	if (!session->options->live.prints)
		session->log->show_progress(session->log->context, line);
	if (session->has_started)
		xt_session_registry_update(session->registry,
					   is_stopping ? XT_SESSION_STOPPING : XT_SESSION_RECORDING,
					   line);
}

static void work(struct session *session, uint64_t deadline_ns)
{
	struct pollfd fds[] = {
		{ xt_capture_child_fd(&session->child), POLLIN },
		{ session->trigger.snapshot.event_fd, POLLIN },
		{ session->live_reader ? xt_live_reader_event_fd(session->live_reader) : -1,
		  POLLIN },
	};

	xt_agent_set_work(&session->agents, &session->loop, fds, XT_COUNT(fds),
			  xt_min(deadline_ns, session->trigger_due_ns));
	if (fds[0].revents)
		xt_capture_child_receive(&session->child, session->log);
	if (fds[1].revents || fds[2].revents || xt_snapshot_trigger_is_busy(&session->trigger))
		session->trigger_due_ns = xt_snapshot_trigger_step(&session->trigger);
	if (session->agents.has_failed || session->child.has_failed)
		session->status = EXIT_FAILURE;
}

static bool may_go_on(const struct session *session)
{
	return session->status == EXIT_SUCCESS && !session->loop.stop;
}

static bool reach_goal(struct session *session, enum xt_agent_conn_goal goal)
{
	xt_agent_set_set_goal(&session->agents, goal);
	while (may_go_on(session) && !xt_agent_set_is_at_goal(&session->agents))
		work(session, UINT64_MAX);
	return may_go_on(session);
}

static bool choose_home(struct session *session)
{
	const struct xt_host_options *options = session->options;
	struct xt_host_clock *clock = &session->agents.plan.clock;
	struct xt_error err;

	if (xt_guests_open(session->log, &session->agents.plan.guests, &err))
		return fail(session, &err);

	const struct xt_home *home = xt_guests_borrow_home(session->agents.plan.guests);
	if (xt_home_check(home, options->home, &err) || xt_home_check_granted(home, &err) ||
	    (!home->domain &&
	     xt_host_clock_open(clock, session->log, session->capture.pages, &err)))
		return fail(session, &err);
	xt_log_log(session->log, XTL_DETAIL, "step 1: home is %s, domain %u%s", home->name,
		   home->domain, home->domain ? ", which traces nodes only" : "");
	if (home->domain && (options->live.wait_ns || session->capture.on_crash)) {
		xt_error_set(&err, "not-dom0", "%s needs the hypervisor; record in dom0",
			     options->live.wait_ns ? "--trigger-wait" : "--on-crash");
		return fail(session, &err);
	}
	if (home->domain)
		xt_capture_child_dismiss(&session->child);
	if (xt_recording_writer_create(
		    &session->recording, options->session->path,
		    &(struct xt_recording_writer_origin){ home->domain, home->cpu_khz,
							  xt_host_clock_read(clock) },
		    &err))
		return fail(session, &err);
	session->recording.reserve_bytes = options->session->output.reserve_bytes;
	return true;
}

static void list_nodes_in_registry(struct session *session)
{
	const struct xt_agent_set *agents = &session->agents;
	const char **names = calloc(agents->node_count + 1, sizeof(*names));

	for (size_t i = 0; names && i < agents->node_count; i++)
		names[i] = agents->nodes[i].guest.name;
	if (names)
		xt_session_registry_set_nodes(session->registry, names, agents->node_count);
	free(names);
}

static bool arm_nodes(struct session *session)
{
	struct xt_agent_set *agents = &session->agents;
	size_t armed = 0;
	struct xt_error err;

	log_step(session, 2, "finding the agents in xenstore");
	if (xt_node_select(agents, &session->options->nodes, &err))
		return fail(session, &err);
	list_nodes_in_registry(session);
	log_step(session, 3, "sending the probes");
	xt_agent_set_call_nodes(agents);
	if (!reach_goal(session, XT_GOAL_ARMED))
		return false;
	log_step(session, 4, "agreeing how much each node keeps, and aligning the clocks");
	if (!reach_goal(session, XT_GOAL_READY))
		return false;
	for (size_t i = 0; i < agents->run_count; i++)
		armed += agents->runs[i]->stage == XT_STAGE_READY ? agents->runs[i]->probes_armed
								  : 0;
	if (!armed && !session->child.pid) {
		xt_error_set(&err, "nothing-armed",
			     "no probe is armed anywhere, so there is nothing to record");
		return fail(session, &err);
	}
	return xt_recording_writer_save(&session->recording, false, &err) == 0 ||
	       fail(session, &err);
}

static bool confirm_nodes(struct session *session)
{
	const struct xt_agent_set *agents = &session->agents;
	struct xt_error err;

	for (size_t i = 0; !agents->plan.is_best_effort && i < agents->node_count; i++) {
		if (agents->nodes[i].run->stage == XT_STAGE_RUNNING)
			continue;
		xt_error_set(&err, "not-started",
			     "%s did not start; --best-effort would go on without it",
			     agents->nodes[i].guest.name);
		return fail(session, &err);
	}
	return true;
}

static bool start(struct session *session)
{
	struct xt_capture_child *child = &session->child;
	struct xt_filter_fault fault;
	struct xt_error err;

	log_step(session, 5, "starting");
	if (session->live_reader && xt_live_reader_start(session->live_reader, &fault, &err)) {
		if (!fault.text)
			return fail(session, &err);
		session->status =
			session->options->refuse_filter(session->options->context, &fault, &err);
	}
	if (!may_go_on(session))
		return false;
	session->is_reading_live = session->live_reader;
	session->has_hypervisor = child->pid;
	if (child->pid)
		xt_capture_child_start(child);
	while (may_go_on(session) && child->pid && !child->is_recording)
		work(session, UINT64_MAX);
	if (!may_go_on(session) || !reach_goal(session, XT_GOAL_RUNNING) || !confirm_nodes(session))
		return false;
	log_step(session, 6, "all have started, home too, and each saves its data locally");
	if (session->agents.plan.follows && !session->capture.flight_bytes)
		log_step(session, 7, "pulling the data as it is made");
	if (session->capture.flight_bytes)
		xt_note(&session->agents.plan.notes, "armed",
			"the flight recorder is armed; `kill -USR1 %d` or `xentrail snapshot` saves it",
			getpid());
	session->has_started = true;
	show_progress(session);
	return xt_ready_file_publish(&session->ready_file, &err) == 0 || fail(session, &err);
}

static void record(struct session *session)
{
	uint64_t end_ns = xt_loop_end_ns(session->options->session->duration_ns);

	while (may_go_on(session) && xt_monotonic_ns() < end_ns &&
	       (session->child.pid || !session->has_hypervisor))
		work(session, end_ns);
	xt_ready_file_withdraw(&session->ready_file);
	xt_snapshot_trigger_stop(&session->trigger);
	session->trigger_due_ns = 0;
	while (xt_snapshot_trigger_is_busy(&session->trigger) &&
	       session->loop.stop != XT_STOP_ABANDON)
		work(session, UINT64_MAX);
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

static void wind_down(struct session *session)
{
	uint64_t began_ns = xt_monotonic_ns();
	bool has_given_up = false;
	bool has_explained = false;

	if (session->has_started)
		log_step(session, 7, "stopping, and pulling the data");
	xt_agent_set_set_goal(&session->agents, XT_GOAL_OVER);
	while (!have_nodes_stopped(&session->agents) &&
	       xt_monotonic_ns() < began_ns + STOP_TIMEOUT_NS)
		work(session, began_ns + STOP_TIMEOUT_NS);
	if (session->is_reading_live)
		xt_live_reader_stop_xen(session->live_reader);
	xt_capture_child_stop(&session->child, false);
	while (session->child.pid || !xt_agent_set_is_at_goal(&session->agents)) {
		if (session->loop.stop == XT_STOP_ABANDON && !has_given_up) {
			has_given_up = true;
			xt_agent_set_abandon(&session->agents);
			xt_capture_child_stop(&session->child, true);
		}
		work(session, UINT64_MAX);
		if (!has_explained && xt_monotonic_ns() > began_ns + 3 * STOP_TIMEOUT_NS &&
		    !xt_agent_set_is_at_goal(&session->agents)) {
			has_explained = true;
			xt_note(&session->agents.plan.notes, "waiting",
				"waiting for the nodes; two Ctrl-Cs in all leave their data for `xentrail pull`");
		}
	}
	session->log->show_progress(session->log->context, NULL);
}

static void conclude(struct session *session)
{
	struct xt_error err;

	if (session->is_reading_live)
		xt_live_reader_finish(session->live_reader);
	xt_snapshot_trigger_end(&session->trigger);
	xt_agent_set_conclude(&session->agents);
	if (session->agents.has_failed)
		session->status = EXIT_FAILURE;
	if (!session->has_started && session->status == EXIT_SUCCESS) {
		xt_error_set(&err, "interrupted", "stopped before recording had begun");
		fail(session, &err);
	}
	if (!session->has_started)
		xt_recording_writer_discard(&session->recording);
	if (session->has_started && session->has_nodes &&
	    xt_recording_writer_save(&session->recording, true, &err))
		fail(session, &err);
}

static bool fork_capture_child(struct session *session)
{
	struct xt_session_options *capture = &session->capture;
	struct xt_kv details = { 0 };
	struct xt_error err;

	*capture = *session->options->session;
	capture->duration_ns = 0;
	capture->ready_path = NULL;
	capture->is_capture_child = true;
	if (session->has_nodes) {
		size_t len = strlen(capture->path);

		while (len > 1 && capture->path[len - 1] == '/')
			len--;
		snprintf(session->recording_path, sizeof(session->recording_path), "%.*s", (int)len,
			 capture->path);
		snprintf(session->capture_path, sizeof(session->capture_path), "%s/xen.trace",
			 session->recording_path);
		capture->recording_path = session->recording_path;
		capture->path = session->capture_path;
	}
	if (xt_loop_open(&session->loop, &err) ||
	    xt_capture_child_fork(&session->child, capture, session->log, &err))
		return fail(session, &err);
	xt_kv_add_number(&details, "collector_pid", session->child.pid);
	xt_session_registry_set_details(session->registry, &details);
	xt_kv_release(&details);
	return true;
}

static int create_live_reader(struct session *session, struct xt_error *err)
{
	struct xt_live_reader_options live = session->options->live;
	struct xt_agent_conn_plan *plan = &session->agents.plan;

	if (!live.prints && !xt_host_options_have_triggers(session->options))
		return 0;
	if (session->child.pid &&
	    (xt_xen_open(session->log, &session->xen, err) ||
	     xt_cpuset_parse(session->capture.cpus ?: "all",
			     xt_xen_borrow_host(session->xen)->cpu_count, &session->cpus, err)))
		return -ENODEV;
	live.xen = session->xen;
	live.selection = session->capture.selection;
	live.cpus = session->xen ? &session->cpus : NULL;
	live.pages = session->capture.pages;
	live.only_listens = session->capture.only_listen;
	live.samples_devices = session->capture.samples_devices;
	live.cpu_khz = session->recording.cpu_khz;
	live.first_tsc = session->xen ? 0 : xt_read_tsc();

	int result = xt_live_reader_create(&live, &session->live_reader, err);
	plan->follows |= live.prints || live.trigger_count;
	if (result == 0 && plan->follows)
		plan->listener = xt_live_feed(session->live_reader);
	return result;
}

static bool prepare(struct session *session)
{
	struct xt_error err;

	xt_allow_many_files();
	if (!fork_capture_child(session) || (session->has_nodes && !choose_home(session)))
		return false;
	if (create_live_reader(session, &err))
		return fail(session, &err);
	session->trigger.live_reader = session->live_reader;
	session->trigger.snapshot.collector = session->child.pid;
	session->trigger.snapshot.event_fd = xt_eventfd_create();
	return !session->has_nodes || arm_nodes(session);
}

int xt_host_session_run(const struct xt_host_options *options, struct xt_session_registry *registry,
			struct xt_log *log, bool *is_stuck)
{
	const struct xt_session_options *capture = options->session;
	struct session *session = malloc(sizeof(*session));

	if (!session) {
		xt_log_log(log, XTL_ERROR, "out of memory [no-memory]");
		return EXIT_FAILURE;
	}
	*session = (struct session){
		options,
		registry,
		log,
		.loop = { session, .on_snapshot = on_snapshot, .on_tick = show_progress,
			  .tick_ns = PROGRESS_INTERVAL_NS },
		.ready_file = { capture->ready_path },
		.has_nodes = options->nodes.names.count,
		.agents = { .plan = { log, xt_log_notes(log), .recording = &session->recording,
				      .timeout_ns = options->timeout_ns,
				      .is_best_effort = options->nodes.is_best_effort,
				      /* A guest that has crashed can no longer be pulled. */
				      .follows = options->follows || capture->on_crash,
				      .overwrites = capture->flight_bytes,
				      .keep_ns = capture->keep_ns },
			    .max_bytes = options->max_bytes,
			    .cpuid_sync.pages = capture->pages },
		.trigger = { { &session->agents, &session->capture, .event_fd = -1 },
			     options->limits,
			     registry,
			     &session->child,
			     options->nodes.names.count },
		.trigger_due_ns = UINT64_MAX,
	};
	if (prepare(session) && start(session))
		record(session);
	wind_down(session);
	conclude(session);

	int status = session->status;
	xt_agent_set_release(&session->agents);
	*is_stuck = !xt_live_reader_destroy(session->live_reader);
	xt_guests_close(session->agents.plan.guests);
	xt_recording_writer_release(&session->recording);
	xt_close(&session->trigger.snapshot.event_fd);
	xt_loop_close(&session->loop);
	if (!*is_stuck) {
		xt_xen_close(session->xen);
		free(session);
	}
	return status;
}
