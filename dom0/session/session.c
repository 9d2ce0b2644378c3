#include "dom0/session/session.h"

#include <stdlib.h>
#include <unistd.h>

#include "dom0/devices/monitor.h"
#include "dom0/ringd/conn.h"
#include "dom0/ringd/host_budget.h"
#include "dom0/session/describe.h"
#include "dom0/session/domain_choice.h"
#include "dom0/session/features.h"
#include "dom0/session/loop.h"
#include "dom0/session/ready_file.h"
#include "dom0/session/sink.h"
#include "dom0/session/summary.h"
#include "dom0/xen/tbuf.h"
#include "formats/base/clock.h"
#include "formats/base/io.h"

#define PROGRESS_INTERVAL_NS (250 * XT_NS_PER_MS)
/* Whoever reads a pipe is waiting for us. A file, and compression above all, likes big pieces. */
#define PIPE_LATENCY_NS (50 * XT_NS_PER_MS)
#define FILE_LATENCY_NS (500 * XT_NS_PER_MS)
/* The interrupt guards against losses, so the timer only decides how fresh the output is. */
#define PIPE_POLL_NS (100 * XT_NS_PER_MS)
#define FILE_POLL_NS (250 * XT_NS_PER_MS)
/* After a signal, how long a pipe may take nothing before we give up on it. */
#define BLOCKED_TIMEOUT_NS (5 * XT_NS_PER_S)
#define ABANDON_TIMEOUT_NS (2 * XT_NS_PER_S)

struct session {
	struct xt_session_options *options; /* a copy, which we fit to this Xen */
	const struct xt_session_hooks *hooks;
	struct xt_log *log;
	struct xt_notes notes;
	struct xt_xen *xen;
	uint32_t features;
	struct xt_domain_choice choice;
	struct xt_budget budget;
	struct xt_sink sink;
	struct xt_ringd_conn conn;
	struct xt_domain_watch *domain_watch;
	struct xt_device_monitor *devices; /* or NULL */
	struct xt_loop loop;
	struct xt_ready_file ready_file;
	uint64_t began_ns;
	bool has_noted_shortfall;
	int result;
};

static bool succeeded(struct session *session, int result, const struct xt_error *err)
{
	if (result) {
		xt_log_error(session->log, err);
		session->result = result;
	}
	return result == 0;
}

/* What the owner has to say matters to whoever reads the capture, too. */
static void on_owner(void *context, const struct xt_error *note)
{
	struct session *session = context;

	session->notes.deliver(session->notes.context, note);
	xt_describe_notice(session->sink.metadata, note);
}

static void on_snapshot(void *context)
{
	struct session *session = context;

	if (session->options->flight_bytes)
		xt_snapshot_writer_request_snapshot(&session->sink.snapshot_writer);
	else
		xt_note(&session->notes, "not-a-recorder",
			"SIGUSR1 saves a flight recorder, and this capture is not one; see -M");
}

static bool overwrites_in_xen(const struct session *session)
{
	return session->options->overwrites && session->features & XT_FEATURE_OVERWRITE;
}

static int choose_sizes(struct session *session, struct xt_error *err)
{
	struct xt_session_options *options = session->options;
	struct xt_budget *budget = &session->budget;

	int result =
		xt_budget_measure(budget, session->xen, &session->conn.request.cpus, options->pages,
				  options->flight_bytes ? options->flight_dir : NULL, err);
	if (!options->flight_bytes) {
		options->queue_bytes = options->queue_bytes ?: xt_budget_queue_bytes(budget);
		return result;
	}
	if (!options->flight_bytes_were_given && overwrites_in_xen(session)) {
		/* It needs room for one pass, and for the CPUs that may yet come online. */
		budget->cpu_count = xt_cpuset_count(&session->conn.request.cpus);
		options->flight_bytes = xt_budget_pass_bytes(budget);
	} else if (!options->flight_bytes_were_given) {
		options->flight_bytes = xt_budget_flight_bytes(budget, options->keep_ns);
	}
	options->spare_bytes = xt_budget_spare_bytes(budget, options->flight_bytes);
	return result;
}

static int plan(struct session *session, struct xt_error *err)
{
	const struct xt_host *host = xt_xen_borrow_host(session->xen);
	const struct xt_session_options *options = session->options;

	session->features = host->features;
	int result = xt_cpuset_parse(options->cpus ?: "all", host->cpu_count,
				     &session->conn.request.cpus, err);
	if (result)
		xt_error_prefix(err, "-c");
	if (result == 0 && *options->domains)
		result = xt_domain_choice_resolve(&session->choice, options->domains, session->xen,
						  err);
	return result ?: choose_sizes(session, err);
}

static int join(struct session *session, struct xt_error *err)
{
	const struct xt_session_options *options = session->options;
	struct xt_ringd_conn *conn = &session->conn;
	struct xt_request *request = &conn->request;
	bool is_file = session->sink.output.target.is_file;
	uint64_t usual_poll_ns = is_file ? FILE_POLL_NS : PIPE_POLL_NS;

	request->selection = options->selection;
	request->poll_ns = options->poll_was_given ? options->poll_ns : usual_poll_ns;
	request->latency_ns = is_file ? FILE_LATENCY_NS : PIPE_LATENCY_NS;
	request->window_bytes = xt_sink_window_bytes(&session->sink);
	request->pages = options->pages;
	request->flags = (options->discard ? XT_REQUEST_DISCARD : 0) |
			 (options->leave_on ? XT_REQUEST_LEAVE_ON : 0) |
			 (options->only_listen ? XT_REQUEST_ONLY_LISTEN : 0) |
			 (options->pages_were_given ? XT_REQUEST_RESIZE : 0) |
			 (*options->domains ? XT_REQUEST_FILTER : 0) |
			 (overwrites_in_xen(session) ? XT_REQUEST_OVERWRITE : 0);
	request->domains = session->choice.set;
	conn->shm_fd = session->sink.shm->fd;
	conn->event_fd = options->flight_bytes ? -1 : session->sink.worker.event_fd;
	conn->notes = (struct xt_notes){ on_owner, session };
	return xt_ringd_conn_join(conn, err);
}

static int start_domain_watch(struct session *session, struct xt_error *err)
{
	struct xt_domain_watch_options domain_watch = {
		.xen = session->xen,
		.metadata = session->sink.metadata,
		.notes = session->notes,
		.ended = session->options->on_crash ? xt_snapshot_writer_request_crash : NULL,
		.context = &session->sink.snapshot_writer,
		.console_dir = session->options->console_dir,
		.counted = *session->options->domains ? xt_domain_choice_update : NULL,
		.counted_context = &session->choice,
	};

	/* `xentrail snapshot` describes a flight recorder even if its own session would not. */
	if (!session->options->describe && !session->options->flight_bytes && !domain_watch.counted)
		return 0;
	xt_describe_host(session->sink.metadata, session->xen, &session->choice.words,
			 &session->conn.request, &session->conn.welcome);
	return xt_domain_watch_start(&domain_watch, &session->domain_watch, err);
}

/* Samples get their place in a pass over Xen's rings, and none is made while Xen overwrites. */
static int start_device_monitor(struct session *session, struct xt_error *err)
{
	if (!session->options->samples_devices || overwrites_in_xen(session))
		return 0;
	if (session->conn.welcome.takes_samples)
		return xt_device_monitor_start(session->sink.metadata, &session->devices, err);
	xt_note(&session->notes, "not-sampled",
		"guests' disks and networks are not sampled while a capture of an older xentrail runs");
	return 0;
}

static void mention_orphans(struct session *session)
{
	struct xt_recorder *recorders = NULL;
	struct xt_error unimportant;
	size_t count = 0;

	xt_flight_list(session->options->flight_dir, &session->notes, &recorders, &count,
		       &unimportant);
	for (size_t i = 0; i < count; i++) {
		if (!recorders[i].is_alive)
			xt_note(&session->notes, "orphan",
				"%s is a flight recorder whose collector died, and takes %s of memory; `xentrail recover` saves and frees it",
				recorders[i].path, xt_format_size(recorders[i].memory_bytes).text);
	}
	free(recorders);
}

static void announce(struct session *session)
{
	const struct xt_session_options *options = session->options;
	const struct xt_welcome *welcome = &session->conn.welcome;

	if (session->hooks->started)
		session->hooks->started(session->hooks->context, &session->conn.request.cpus);
	mention_orphans(session);
	xt_summary_of_buffers(&session->notes, options, welcome,
			      session->features & XT_FEATURE_RESIZE);
	if (welcome->has_allocated && !options->is_drop_in)
		xt_tbuf_log_memory(session->xen, welcome->pages);
	xt_summary_of_queue(&session->notes, options, welcome, session->budget.cpu_count);
	xt_features_explain(session->features, options, &session->notes);
	if (*options->domains && !(session->features & XT_FEATURE_FILTER) &&
	    xt_xen_has_core_scheduling(session->xen))
		xt_note(&session->notes, "filter-keeps-all",
			"Xen schedules whole cores or sockets, so dom0 cannot tell which domain has a CPU; the capture keeps other domains' records too");
	xt_log_log(session->log, XTL_DETAIL, "the rings' owner is pid %u", welcome->owner_pid);
	if (options->is_capture_child)
		return;
	if (welcome->other_sessions)
		xt_note(&session->notes, "joined", "sharing the rings with %u other %s",
			welcome->other_sessions,
			welcome->other_sessions == 1 ? "capture" : "captures");
	if (overwrites_in_xen(session))
		xt_note(&session->notes, "armed",
			"the flight recorder is armed, in Xen's own buffers of %s for each CPU; `kill -USR1 %d` or `xentrail snapshot` saves it",
			xt_format_size((uint64_t)welcome->pages * XT_PAGE_BYTES).text, getpid());
	else if (options->flight_bytes)
		xt_summary_of_recorder(&session->notes, options);
}

static void show_progress(struct session *session)
{
	uint64_t elapsed_ns = xt_monotonic_ns() - session->began_ns;
	char line[256];

	if (overwrites_in_xen(session))
		snprintf(line, sizeof(line), "%.0f s, overwriting in Xen's buffers",
			 (double)elapsed_ns / XT_NS_PER_S);
	else
		xt_summary_of_progress(line, sizeof(line), session->sink.shm, elapsed_ns);
	session->hooks->progress(session->hooks->context, line);
}

static void on_tick(void *context)
{
	struct session *session = context;
	struct xt_shortfall shortfall = xt_flight_measure_shortfall(session->sink.shm);

	/* Once is enough, since each file that is saved says so again. */
	if (shortfall.keep_ns && !session->has_noted_shortfall) {
		xt_summary_of_shortfall(&session->notes, "the flight recorder", &shortfall);
		session->has_noted_shortfall = true;
	}
	show_progress(session);
}

static int record(struct session *session, uint64_t end_ns, struct xt_error *err)
{
	int result = 0;

	announce(session);
	xt_ready_file_confirm(&session->ready_file);
	session->loop.on_tick = on_tick;
	while (result == 0 && !session->loop.stop && !session->sink.worker.is_done &&
	       xt_monotonic_ns() < end_ns) {
		struct pollfd fds[] = {
			{ session->conn.socket, POLLIN, 0 },
			{ session->choice.event_fd, POLLIN, 0 },
			{ session->sink.worker.done_event_fd, POLLIN, 0 },
			{ xt_device_monitor_fd(session->devices), POLLIN, 0 },
		};

		xt_loop_wait(&session->loop, fds, XT_COUNT(fds), end_ns);
		if (fds[0].revents)
			result = xt_ringd_conn_listen(&session->conn, err);
		if (fds[1].revents && result == 0) {
			struct xt_domain_set domains = xt_domain_choice_read(&session->choice);

			xt_ringd_conn_choose(&session->conn, &domains);
		}
		if (fds[3].revents)
			xt_ringd_conn_send_samples(&session->conn,
						   xt_device_monitor_take(session->devices));
	}
	session->loop.on_tick = NULL;
	session->hooks->progress(session->hooks->context, NULL);
	return result;
}

/*
 * Wait for the sink to write the rest, for as long as it takes. But a user who has sent a signal
 * wants us gone: we give up on a pipe that takes nothing, and on any output at a second signal.
 */
static void wait_for_output(struct session *session)
{
	struct xt_sink *sink = &session->sink;
	uint64_t seen_writes = sink->output.writes;
	uint64_t began_ns = xt_monotonic_ns();
	uint64_t moved_ns = began_ns;
	bool has_explained = false;

	xt_worker_finish(&sink->worker);
	while (!sink->worker.is_done) {
		xt_loop_wait(&session->loop, &(struct pollfd){ sink->worker.done_event_fd, POLLIN },
			     1, xt_monotonic_ns() + PROGRESS_INTERVAL_NS);
		if (sink->output.writes != seen_writes) {
			seen_writes = sink->output.writes;
			moved_ns = xt_monotonic_ns();
		}

		uint64_t now_ns = xt_monotonic_ns();
		if (sink->worker.is_done || now_ns - began_ns < XT_NS_PER_S)
			continue;
		if (!has_explained) {
			xt_note(&session->notes, "waiting",
				"recording has stopped; waiting for %s to take the rest",
				sink->output.target.name);
			has_explained = true;
		}
		if (session->loop.stop == XT_STOP_ABANDON ||
		    (session->loop.stop && !sink->output.target.is_file &&
		     now_ns - moved_ns > BLOCKED_TIMEOUT_NS)) {
			xt_sink_abandon(sink);
			return;
		}
	}
}

/* Returns false if a thread is still at work. */
static bool finish(struct session *session)
{
	struct xt_sink *sink = &session->sink;
	struct xt_error err;

	xt_ringd_conn_send_samples(&session->conn, xt_device_monitor_stop(session->devices));
	succeeded(session, xt_ringd_conn_leave(&session->conn, &err), &err);
	xt_ready_file_withdraw(&session->ready_file);
	bool domain_watch_has_stopped = xt_domain_watch_stop(session->domain_watch);
	if (!sink->worker.is_started)
		return domain_watch_has_stopped;

	if (session->hooks->stopped)
		session->hooks->stopped(session->hooks->context);
	sink->output.has_lost_source = session->result != 0;
	wait_for_output(session);
	if (!xt_worker_join(&sink->worker, ABANDON_TIMEOUT_NS)) {
		succeeded(
			session,
			XT_FAIL(&err, ETIMEDOUT, "output-blocked",
				"gave up waiting for %s after %s; it may end in the middle of a window",
				sink->output.target.name,
				xt_format_size(sink->output.written_bytes).text),
			&err);
		return false;
	}

	/* The cause first, and then what came of it. */
	succeeded(session, sink->worker.result, &sink->worker.error);
	xt_sink_report(sink, session->conn.welcome.pages);
	return domain_watch_has_stopped;
}

/* Returns false if a thread is still at work. */
static bool run(struct session *session)
{
	struct xt_error err;

	int result =
		xt_sink_open(&session->sink, session->options, session->xen, session->log, &err);
	if (result == 0)
		result = xt_loop_open(&session->loop, &err);
	if (result == 0)
		result = join(session, &err);
	if (!succeeded(session, result, &err))
		return true;

	uint64_t end_ns = xt_loop_end_ns(session->options->duration_ns);
	session->began_ns = xt_monotonic_ns();
	result = start_domain_watch(session, &err) ?: start_device_monitor(session, &err)
			 ?: xt_ready_file_write(&session->ready_file, &err);
	/* Last of all that can fail, because this begins to replace the output. */
	if (result == 0)
		result = xt_sink_start(&session->sink,
				       xt_cpuset_next(&session->conn.request.cpus, 0), &err);
	if (result == 0)
		result = record(session, end_ns, &err);
	succeeded(session, result, &err);
	return finish(session);
}

int xt_session_run(const struct xt_session_options *options, const struct xt_session_hooks *hooks,
		   struct xt_log *log)
{
	struct xt_session_options fitted = *options;
	struct session session = {
		&fitted,
		hooks,
		log,
		xt_log_notes(log),
		.choice.event_fd = -1,
		.conn.socket = -1,
		.loop = { &session, .on_snapshot = on_snapshot,
			  .tick_ns = hooks->progress_interval_ns ?: PROGRESS_INTERVAL_NS },
		.ready_file = { options->ready_path },
	};
	struct xt_error err;

	if (succeeded(&session, xt_xen_open(log, &session.xen, &err) ?: plan(&session, &err),
		      &err)) {
		/* A thread that is stuck may yet use our stack. */
		if (!run(&session))
			_exit(session.result ? EXIT_FAILURE : EXIT_SUCCESS);
		xt_sink_release(&session.sink);
	}
	xt_domain_choice_release(&session.choice);
	xt_loop_close(&session.loop);
	xt_xen_close(session.xen);
	return session.result;
}
