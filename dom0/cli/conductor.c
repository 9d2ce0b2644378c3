#include "dom0/cli/conductor.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "dom0/cli/muster.h"
#include "dom0/home/nodes/choice.h"
#include "dom0/home/process.h"
#include "formats/base/clock.h"
#include "formats/base/io.h"

/* A flight recorder must not run on, and overwrite what matters, for a node that is slow to stop.
 */
#define STOP_PATIENCE_NS XT_NS_PER_S

static bool fail(struct xt_conductor *conductor, const struct xt_error *err)
{
	conductor->status = xt_console_fail(conductor->console, err);
	return false;
}

static void say_step(struct xt_conductor *conductor, int number, const char *text)
{
	if (conductor->options->node_count)
		xt_log_say(&conductor->log, XTL_DETAIL, "step %d: %s", number, text);
}

static void read_signals(struct xt_conductor *conductor)
{
	struct signalfd_siginfo signal;

	while (read(conductor->signals, &signal, sizeof(signal)) == sizeof(signal)) {
		if (signal.ssi_signo == SIGUSR1) {
			xt_vigil_request_snapshot(conductor);
			continue;
		}
		conductor->is_asked_to_stop = true;
		conductor->stop_signals += signal.ssi_code != SI_QUEUE;
	}
}

static void show_progress(struct xt_conductor *conductor)
{
	const struct xt_crew *crew = &conductor->crew;
	bool is_stopping = crew->goal == XT_GOAL_OVER;
	uint64_t bytes = 0;
	size_t at_work = 0;
	char line[sizeof(conductor->deputy.progress) + 96];

	for (size_t i = 0; i < crew->run_count; i++) {
		bytes += crew->runs[i]->depot.bytes;
		at_work += crew->runs[i]->stage != XT_STAGE_OVER;
	}

	int len = snprintf(line, sizeof(line), "%s", is_stopping ? "" : conductor->deputy.progress);
	if (crew->node_count)
		snprintf(line + len, sizeof(line) - len, "%s%zu of %zu nodes at work, %s pulled",
			 len ? "; " : "", at_work, crew->node_count, xt_format_size(bytes).text);
	if (!conductor->options->is_live)
		xt_console_show_live(conductor->console, line);
	if (conductor->has_started)
		xt_ledger_update(conductor->ledger,
				 is_stopping ? XT_SESSION_STOPPING : XT_SESSION_RECORDING, line);
}

static void work(struct xt_conductor *conductor, uint64_t deadline_ns)
{
	struct pollfd fds[] = {
		{ conductor->signals, POLLIN, 0 },
		{ xt_deputy_fd(&conductor->deputy), POLLIN, 0 },
		{ conductor->snapshot.bell, POLLIN, 0 },
		{ conductor->lookout ? xt_lookout_bell(conductor->lookout) : -1, POLLIN, 0 },
	};

	xt_crew_work(&conductor->crew, fds, XT_COUNT(fds),
		     xt_min(deadline_ns, conductor->vigil_due_ns));
	if (fds[0].revents)
		read_signals(conductor);
	if (fds[1].revents)
		xt_deputy_hear(&conductor->deputy, &conductor->log);
	if (fds[2].revents || fds[3].revents || xt_vigil_is_busy(conductor))
		conductor->vigil_due_ns = xt_vigil_step(conductor);
	if (xt_monotonic_ns() >= conductor->progress_due_ns) {
		conductor->progress_due_ns = xt_monotonic_ns() + XT_NS_PER_S / 2;
		show_progress(conductor);
	}
	if (conductor->crew.has_failed || conductor->deputy.has_failed)
		conductor->status = XT_EXIT_FAILED;
}

static bool may_go_on(const struct xt_conductor *conductor)
{
	return conductor->status == XT_EXIT_DONE && !conductor->is_asked_to_stop;
}

static bool reach_goal(struct xt_conductor *conductor, enum xt_remote_goal goal)
{
	xt_crew_set_goal(&conductor->crew, goal);
	while (may_go_on(conductor) && !xt_crew_is_at_goal(&conductor->crew))
		work(conductor, UINT64_MAX);
	return may_go_on(conductor);
}

static bool choose_home(struct xt_conductor *conductor)
{
	const struct xt_host_options *options = conductor->options;
	struct xt_error err;

	if (xt_guests_open(&conductor->log, &conductor->crew.plan.guests, &err))
		return fail(conductor, &err);

	const struct xt_home *home = xt_guests_borrow_home(conductor->crew.plan.guests);
	if (xt_home_check(home, options->home, &err) || xt_home_check_clock(home, &err))
		return fail(conductor, &err);
	xt_log_say(&conductor->log, XTL_DETAIL, "step 1: home is %s, domain %u%s", home->name,
		   home->domain, home->domain ? ", which traces nodes only" : "");
	if (home->domain && (options->trigger_wait_ns || conductor->capture.on_crash)) {
		xt_error_set(&err, "not-dom0", "%s needs the hypervisor; record in dom0",
			     options->trigger_wait_ns ? "--trigger-wait" : "--on-crash");
		return fail(conductor, &err);
	}
	if (home->domain)
		xt_deputy_dismiss(&conductor->deputy);
	if (xt_archive_create(
		    &conductor->recording, options->record.session.path,
		    &(struct xt_archive_origin){ home->domain, home->cpu_khz, xt_read_tsc() },
		    &err))
		return fail(conductor, &err);
	conductor->recording.reserve_bytes = options->record.session.output.reserve_bytes;
	return true;
}

static void list_nodes_in_ledger(struct xt_conductor *conductor)
{
	const struct xt_crew *crew = &conductor->crew;
	const char **names = calloc(crew->node_count + 1, sizeof(*names));

	for (size_t i = 0; names && i < crew->node_count; i++)
		names[i] = crew->nodes[i].guest.name;
	if (names)
		xt_ledger_set_nodes(conductor->ledger, names, crew->node_count);
	free(names);
}

static bool arm_nodes(struct xt_conductor *conductor)
{
	struct xt_crew *crew = &conductor->crew;
	size_t armed = 0;
	struct xt_error err;

	say_step(conductor, 2, "finding the agents in xenstore");
	if (xt_muster(crew, conductor->options, &err))
		return fail(conductor, &err);
	list_nodes_in_ledger(conductor);
	say_step(conductor, 3, "sending the probes");
	xt_crew_call_nodes(crew);
	if (!reach_goal(conductor, XT_GOAL_ARMED))
		return false;
	say_step(conductor, 4, "agreeing how much each node keeps, and aligning the clocks");
	if (!reach_goal(conductor, XT_GOAL_READY))
		return false;
	for (size_t i = 0; i < crew->run_count; i++)
		armed += crew->runs[i]->stage == XT_STAGE_READY ? crew->runs[i]->probes_armed : 0;
	if (!armed && !conductor->deputy.pid) {
		xt_error_set(&err, "nothing-armed",
			     "no probe is armed anywhere, so there is nothing to record");
		return fail(conductor, &err);
	}
	return xt_archive_save(&conductor->recording, false, &err) == 0 || fail(conductor, &err);
}

static bool confirm_nodes(struct xt_conductor *conductor)
{
	const struct xt_crew *crew = &conductor->crew;
	struct xt_error err;

	for (size_t i = 0; !crew->plan.is_best_effort && i < crew->node_count; i++) {
		if (crew->nodes[i].run->stage == XT_STAGE_RUNNING)
			continue;
		xt_error_set(&err, "not-started",
			     "%s did not start; --best-effort would go on without it",
			     crew->nodes[i].guest.name);
		return fail(conductor, &err);
	}
	return true;
}

static bool start(struct xt_conductor *conductor)
{
	struct xt_deputy *deputy = &conductor->deputy;
	struct xt_error err;

	say_step(conductor, 5, "starting");
	if (conductor->lookout)
		conductor->status = xt_lookout_start(conductor->lookout);
	if (!may_go_on(conductor))
		return false;
	conductor->is_looking_out = conductor->lookout;
	conductor->has_hypervisor = deputy->pid;
	if (deputy->pid)
		xt_deputy_start(deputy);
	while (may_go_on(conductor) && deputy->pid && !deputy->is_recording)
		work(conductor, UINT64_MAX);
	if (!may_go_on(conductor) || !reach_goal(conductor, XT_GOAL_RUNNING) ||
	    !confirm_nodes(conductor))
		return false;
	say_step(conductor, 6, "all have started, home too, and each saves its data locally");
	if (conductor->crew.plan.follows && !conductor->capture.flight_bytes)
		say_step(conductor, 7, "pulling the data as it is made");
	if (conductor->capture.flight_bytes)
		xt_note(&conductor->notes, "armed",
			"the flight recorder is armed; `kill -USR1 %d` or `xentrail snapshot` saves it",
			getpid());
	conductor->has_started = true;
	show_progress(conductor);
	if (xt_ready_file_write(conductor->options->record.session.ready_path, &conductor->ready_fd,
				&err))
		return fail(conductor, &err);
	xt_ready_file_confirm(conductor->ready_fd);
	return true;
}

static void record(struct xt_conductor *conductor)
{
	uint64_t duration_ns = conductor->options->record.session.duration_ns;
	uint64_t now_ns = xt_monotonic_ns();
	uint64_t end_ns =
		duration_ns ? now_ns + xt_min(duration_ns, UINT64_MAX - now_ns) : UINT64_MAX;

	while (may_go_on(conductor) && xt_monotonic_ns() < end_ns &&
	       (conductor->deputy.pid || !conductor->has_hypervisor))
		work(conductor, end_ns);
	xt_ready_file_withdraw(conductor->options->record.session.ready_path, &conductor->ready_fd);
	/* A trigger's --after is cut short. */
	if (conductor->snapshot_due_ns != UINT64_MAX)
		conductor->snapshot_due_ns = 0;
	conductor->vigil_due_ns = 0;
	conductor->next_trigger_ns = UINT64_MAX;
	while (xt_vigil_is_busy(conductor) && conductor->stop_signals < 2)
		work(conductor, UINT64_MAX);
}

static bool have_nodes_stopped(const struct xt_crew *crew)
{
	for (size_t i = 0; i < crew->run_count; i++) {
		if (crew->runs[i]->stage >= XT_STAGE_STARTING &&
		    crew->runs[i]->stage <= XT_STAGE_STOPPING)
			return false;
	}
	return true;
}

static void wind_down(struct xt_conductor *conductor)
{
	uint64_t began_ns = xt_monotonic_ns();
	bool has_given_up = false;
	bool has_explained = false;

	if (conductor->has_started)
		say_step(conductor, 7, "stopping, and pulling the data");
	xt_crew_set_goal(&conductor->crew, XT_GOAL_OVER);
	while (!have_nodes_stopped(&conductor->crew) &&
	       xt_monotonic_ns() < began_ns + STOP_PATIENCE_NS)
		work(conductor, began_ns + STOP_PATIENCE_NS);
	if (conductor->is_looking_out)
		xt_lookout_stop_xen(conductor->lookout);
	xt_deputy_stop(&conductor->deputy, false);
	while (conductor->deputy.pid || !xt_crew_is_at_goal(&conductor->crew)) {
		if (conductor->stop_signals > 1 && !has_given_up) {
			has_given_up = true;
			xt_crew_abandon(&conductor->crew);
			xt_deputy_stop(&conductor->deputy, true);
		}
		work(conductor, UINT64_MAX);
		if (!has_explained && xt_monotonic_ns() > began_ns + 3 * STOP_PATIENCE_NS &&
		    !xt_crew_is_at_goal(&conductor->crew)) {
			has_explained = true;
			xt_note(&conductor->notes, "waiting",
				"waiting for the nodes; two Ctrl-Cs in all leave their data for `xentrail pull`");
		}
	}
	xt_console_show_live(conductor->console, NULL);
}

static void conclude(struct xt_conductor *conductor)
{
	struct xt_error err;

	if (conductor->is_looking_out)
		xt_lookout_finish(conductor->lookout);
	xt_vigil_end(conductor);
	xt_crew_conclude(&conductor->crew);
	if (conductor->crew.has_failed)
		conductor->status = XT_EXIT_FAILED;
	if (!conductor->has_started && conductor->status == XT_EXIT_DONE) {
		xt_error_set(&err, "interrupted", "stopped before recording had begun");
		fail(conductor, &err);
	}
	if (!conductor->has_started)
		xt_archive_discard(&conductor->recording);
	if (conductor->has_started && conductor->options->node_count &&
	    xt_archive_save(&conductor->recording, true, &err))
		fail(conductor, &err);
}

static bool enter_ledger(struct xt_conductor *conductor)
{
	const struct xt_host_options *options = conductor->options;
	const char **probes = calloc(options->probe_count + 1, sizeof(*probes));
	struct xt_session_facts facts = {
		.name = options->record.name,
		.output = options->record.session.path,
		.selection = options->record.session.selection,
		.probes = probes,
		.is_flight_recorder = options->record.session.flight_bytes,
		.is_whole_host = options->node_count,
	};
	struct xt_error err;

	for (; probes && facts.probe_count < options->probe_count; facts.probe_count++)
		probes[facts.probe_count] = options->probes[facts.probe_count].text;

	int result = xt_ledger_enter(XT_LEDGER_FOLDER, &facts, &conductor->ledger, &err);
	free(probes);
	conductor->console->copy = xt_ledger_say;
	conductor->console->copy_context = conductor->ledger;
	return !xt_ledger_is_refusal(&facts, result) || fail(conductor, &err);
}

static bool fork_deputy(struct xt_conductor *conductor)
{
	struct xt_session_options *capture = &conductor->capture;
	struct xt_error err;

	*capture = conductor->options->record.session;
	capture->duration_ns = 0;
	capture->ready_path = NULL;
	capture->is_deputy = true;
	if (conductor->options->node_count) {
		size_t len = strlen(capture->path);

		while (len > 1 && capture->path[len - 1] == '/')
			len--;
		snprintf(conductor->recording_path, sizeof(conductor->recording_path), "%.*s",
			 (int)len, capture->path);
		snprintf(conductor->capture_path, sizeof(conductor->capture_path), "%s/xen.trace",
			 conductor->recording_path);
		capture->recording_path = conductor->recording_path;
		capture->path = conductor->capture_path;
	}
	conductor->signals = xt_take_signals(SIGALRM, &err);
	if (conductor->signals < 0 ||
	    xt_deputy_fork(&conductor->deputy, capture, &conductor->log, &err))
		return fail(conductor, &err);
	xt_ledger_set_collector(conductor->ledger, conductor->deputy.pid);
	return true;
}

static bool prepare(struct xt_conductor *conductor)
{
	const struct xt_host_options *options = conductor->options;
	const struct xt_session_options *session = &options->record.session;
	struct xt_error err;

	xt_allow_many_files();
	conductor->crew = (struct xt_crew){
		.plan = { .log = &conductor->log,
			  .notes = conductor->notes,
			  .recording = &conductor->recording,
			  .patience_ns = options->patience_ns,
			  .is_best_effort = options->is_best_effort,
			  /* A guest that has crashed can no longer be pulled. */
			  .follows = options->follows || session->on_crash,
			  .overwrites = session->flight_bytes,
			  .keep_ns = session->keep_ns },
		.max_bytes = options->max_bytes,
		.marker.pages = session->pages,
	};
	if (!enter_ledger(conductor) || !fork_deputy(conductor) ||
	    (options->node_count && !choose_home(conductor)))
		return false;
	if (xt_vigil_prepare(conductor, &err))
		return fail(conductor, &err);
	return !options->node_count || arm_nodes(conductor);
}

int xt_conduct(const struct xt_host_options *options, struct xt_console *console)
{
	struct xt_conductor conductor = { .options = options,
					  .console = console,
					  .signals = -1,
					  .ready_fd = -1,
					  .snapshot.bell = -1,
					  .snapshot_due_ns = UINT64_MAX,
					  .vigil_due_ns = UINT64_MAX };

	xt_log_init(&conductor.log, options->record.verbose, xt_console_say, console);
	conductor.notes = xt_log_notes(&conductor.log);
	if (prepare(&conductor) && start(&conductor))
		record(&conductor);
	wind_down(&conductor);
	conclude(&conductor);

	xt_crew_release(&conductor.crew);
	bool is_alone = xt_lookout_destroy(conductor.lookout);
	if (is_alone)
		xt_xen_close(conductor.xen);
	xt_guests_close(conductor.crew.plan.guests);
	xt_archive_release(&conductor.recording);
	xt_close(&conductor.snapshot.bell);
	xt_close(&conductor.signals);
	console->copy = NULL;
	xt_ledger_leave(conductor.ledger, conductor.status);
	/* A thread that is stuck on its output may yet use our stack. */
	if (!is_alone)
		_exit(conductor.status);
	return conductor.status;
}
