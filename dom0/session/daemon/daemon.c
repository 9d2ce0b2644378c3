#include "dom0/session/daemon/daemon.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "dom0/ringd/conn.h"
#include "dom0/session/daemon/job.h"
#include "dom0/session/daemon/proto.h"
#include "dom0/session/process.h"
#include "dom0/session/registry.h"
#include "formats/base/clock.h"
#include "formats/base/io.h"

#define KEEP_RETRY_NS (5 * XT_NS_PER_S)

enum {
	/* The spare ones are for sessions that say themselves that they are one too many. */
	MAX_JOBS = XT_SESSION_REGISTRY_SLOTS + 16,
};

/* The places in the array that we poll. */
enum {
	SIGNALS,
	LISTENER,
	OWNER,
	FIRST_JOB,
};

struct xt_daemon {
	struct xt_log *log;
	int lock;
	int listener;
	int signals;
	struct xt_ringd_conn link;
	uint64_t retry_ns; /* when to look for an owner again, while we have none */
	struct xt_job jobs[MAX_JOBS];
	size_t job_count;
	bool is_stopping;
	bool has_failed;
};

static int take_signals(struct xt_daemon *daemon, struct xt_error *err)
{
	daemon->signals = xt_take_signals(SIGCHLD, err);
	return daemon->signals < 0 ? daemon->signals : 0;
}

/* Sessions find or start an owner themselves, so being without one is no reason to end. */
static void lose_owner(struct xt_daemon *daemon, struct xt_error *err)
{
	xt_error_prefix(err, "cannot keep the rings' owner alive for now");
	xt_log_error(daemon->log, err);
	daemon->retry_ns = xt_monotonic_ns() + KEEP_RETRY_NS;
}

static int keep_owner(struct xt_daemon *daemon, struct xt_error *err)
{
	int result = xt_ringd_conn_join(&daemon->link, err);

	daemon->retry_ns = result ? xt_monotonic_ns() + KEEP_RETRY_NS : UINT64_MAX;
	if (result == 0)
		xt_log_log(daemon->log, XTL_DETAIL, "the rings' owner is pid %u",
			   daemon->link.welcome.owner_pid);
	return result;
}

int xt_daemon_open(struct xt_log *log, struct xt_daemon **out, struct xt_error *err)
{
	struct xt_daemon *daemon = *out = malloc(sizeof(*daemon));
	struct xt_error problem;

	if (!daemon)
		return XT_FAIL_MEMORY(err);
	*daemon = (struct xt_daemon){
		.log = log,
		.lock = xt_daemon_proto_lock(err),
		.listener = -1,
		.signals = -1,
		.link = { .only_keeps = true, .notes = xt_log_notes(log), .socket = -1 },
	};
	int result = daemon->lock < 0 ? daemon->lock : take_signals(daemon, err);
	if (result)
		return result;
	if (keep_owner(daemon, &problem))
		lose_owner(daemon, &problem);
	daemon->listener = xt_daemon_proto_listen(err);
	return daemon->listener < 0 ? daemon->listener : 0;
}

static void stop_listening(struct xt_daemon *daemon)
{
	if (daemon->listener >= 0)
		xt_daemon_proto_unlink();
	xt_close(&daemon->listener);
}

static void accept_client(struct xt_daemon *daemon)
{
	struct xt_error err;

	int client = accept4(daemon->listener, NULL, NULL, SOCK_CLOEXEC);
	if (client < 0)
		return;

	struct xt_job job = xt_job_begin(client, daemon->log);
	if (!xt_control_peer_is_trusted(client)) {
		xt_error_set(&err, "peer-refused", "only user %u may start sessions", geteuid());
	} else if (daemon->job_count == MAX_JOBS) {
		xt_error_set(&err, "limit",
			     "the daemon has %d sessions and connections, which is the limit",
			     MAX_JOBS);
	} else {
		daemon->jobs[daemon->job_count++] = job;
		return;
	}
	xt_job_refuse(&job, &err);
}

static void reap(struct xt_daemon *daemon)
{
	int wait_status;
	pid_t pid;

	while ((pid = waitpid(-1, &wait_status, WNOHANG)) > 0) {
		if (pid == daemon->link.child)
			daemon->link.child = 0;
		for (size_t i = 0; i < daemon->job_count; i++) {
			if (daemon->jobs[i].pid == pid &&
			    !xt_job_end(&daemon->jobs[i], wait_status))
				daemon->has_failed |= daemon->is_stopping;
		}
	}
}

static void begin_to_stop(struct xt_daemon *daemon)
{
	struct xt_error err;

	daemon->is_stopping = true;
	stop_listening(daemon);
	xt_error_set(&err, "no-daemon", "the daemon is stopping, and starts no more sessions");
	for (size_t i = 0; i < daemon->job_count; i++) {
		xt_job_refuse(&daemon->jobs[i], &err);
		xt_job_stop(&daemon->jobs[i]);
	}
}

/* A session gives up on a blocked output at its second signal, and two of a kind would merge. */
static void hurry(struct xt_daemon *daemon)
{
	for (size_t i = 0; i < daemon->job_count; i++) {
		if (daemon->jobs[i].is_running) {
			kill(daemon->jobs[i].pid, SIGINT);
			kill(daemon->jobs[i].pid, SIGTERM);
		}
	}
}

static void read_signals(struct xt_daemon *daemon)
{
	struct signalfd_siginfo signal;

	while (read(daemon->signals, &signal, sizeof(signal)) == sizeof(signal)) {
		/* `killall -USR1 xentrail` is meant for the flight recorders. */
		if (signal.ssi_signo == SIGUSR1)
			continue;
		if (signal.ssi_signo == SIGCHLD)
			reap(daemon);
		else if (daemon->is_stopping)
			hurry(daemon);
		else
			begin_to_stop(daemon);
	}
}

static void forget_finished_jobs(struct xt_daemon *daemon)
{
	for (size_t i = daemon->job_count; i-- > 0;) {
		if (xt_job_is_over(&daemon->jobs[i]))
			daemon->jobs[i] = daemon->jobs[--daemon->job_count];
	}
}

static void run_once(struct xt_daemon *daemon)
{
	struct pollfd fds[FIRST_JOB + MAX_JOBS * XT_JOB_FDS] = {
		[SIGNALS] = { daemon->signals, POLLIN, 0 },
		[LISTENER] = { daemon->listener, POLLIN, 0 },
		[OWNER] = { daemon->link.socket, POLLIN, 0 },
	};
	size_t job_fds = daemon->job_count * XT_JOB_FDS;
	struct xt_error err;

	for (size_t i = 0; i < job_fds; i++)
		fds[FIRST_JOB + i] =
			(struct pollfd){ daemon->jobs[i / XT_JOB_FDS].fds[i % XT_JOB_FDS], POLLIN,
					 0 };
	if (poll(fds, FIRST_JOB + job_fds, xt_poll_timeout_ms(daemon->retry_ns)) < 0)
		return;

	for (size_t i = 0; i < daemon->job_count; i++)
		xt_job_serve(&daemon->jobs[i], &fds[FIRST_JOB + i * XT_JOB_FDS]);
	if (fds[LISTENER].revents)
		accept_client(daemon);
	if (fds[SIGNALS].revents)
		read_signals(daemon);
	forget_finished_jobs(daemon);

	if (fds[OWNER].revents && xt_ringd_conn_listen(&daemon->link, &err))
		lose_owner(daemon, &err);
	if (xt_monotonic_ns() >= daemon->retry_ns)
		keep_owner(daemon, &err);
}

bool xt_daemon_run(struct xt_daemon *daemon)
{
	while (!daemon->is_stopping || daemon->job_count)
		run_once(daemon);
	return !daemon->has_failed;
}

void xt_daemon_close(struct xt_daemon *daemon)
{
	struct xt_error err;

	if (!daemon)
		return;
	stop_listening(daemon);
	if (xt_ringd_conn_leave(&daemon->link, &err))
		xt_log_error(daemon->log, &err);
	xt_close(&daemon->signals);
	xt_close(&daemon->lock);
	free(daemon);
}
