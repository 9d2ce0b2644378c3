#include "dom0/session/daemon/daemon.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "dom0/ringd/conn.h"
#include "dom0/session/daemon/job.h"
#include "dom0/session/daemon/proto.h"
#include "dom0/session/loop.h"
#include "dom0/session/ready_file.h"
#include "dom0/session/registry.h"
#include "formats/base/clock.h"
#include "formats/base/io.h"
#include "formats/base/spawn.h"

#define KEEP_RETRY_NS (5 * XT_NS_PER_S)

enum {
	/* The spare ones are for sessions that say themselves that they are one too many. */
	MAX_JOBS = XT_SESSION_REGISTRY_SLOTS + 16,
};

/* The places in the array that we poll. */
enum {
	LISTENER,
	OWNER,
	FIRST_JOB,
};

struct daemon {
	struct xt_log *log;
	int lock;
	int listener;
	struct xt_loop loop;
	struct xt_ready_file ready_file;
	char *absolute_ready_path;
	struct xt_ringd_conn conn;
	uint64_t retry_ns; /* when to look for an owner again, while we have none */
	struct xt_job *jobs[MAX_JOBS];
	size_t job_count;
	bool has_failed;
};

/* Sessions find or start an owner themselves, so being without one is no reason to end. */
static void lose_owner(struct daemon *daemon, struct xt_error *err)
{
	xt_error_prefix(err, "cannot keep the rings' owner alive for now");
	xt_log_error(daemon->log, err);
	daemon->retry_ns = xt_monotonic_ns() + KEEP_RETRY_NS;
}

static int keep_owner(struct daemon *daemon, struct xt_error *err)
{
	int result = xt_ringd_conn_join(&daemon->conn, err);

	daemon->retry_ns = result ? xt_monotonic_ns() + KEEP_RETRY_NS : UINT64_MAX;
	if (result == 0)
		xt_log_log(daemon->log, XTL_DETAIL, "the rings' owner is pid %u",
			   daemon->conn.welcome.owner_pid);
	return result;
}

static void stop_listening(struct daemon *daemon)
{
	if (daemon->listener >= 0)
		unlink(XT_DAEMON_SOCKET);
	xt_close(&daemon->listener);
}

static void accept_client(struct daemon *daemon)
{
	struct xt_error err;

	int client = accept4(daemon->listener, NULL, NULL, SOCK_CLOEXEC);
	struct xt_job *job = client < 0 ? NULL : xt_job_create(client, daemon->log);
	if (!job)
		return;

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
	xt_job_refuse(job, &err);
	xt_job_destroy_if_over(job);
}

static void on_child(void *context)
{
	struct daemon *daemon = context;
	int wait_status;
	pid_t pid;

	while ((pid = waitpid(-1, &wait_status, WNOHANG)) > 0) {
		if (pid == daemon->conn.child)
			daemon->conn.child = 0;
		for (size_t i = 0; i < daemon->job_count; i++) {
			if (xt_job_end(daemon->jobs[i], pid, wait_status))
				daemon->has_failed |= wait_status && daemon->loop.stop;
		}
	}
}

static void on_stop(void *context)
{
	struct daemon *daemon = context;
	struct xt_error err;

	stop_listening(daemon);
	xt_error_set(&err, "no-daemon", "the daemon is stopping, and starts no more sessions");
	for (size_t i = 0; i < daemon->job_count; i++) {
		xt_job_refuse(daemon->jobs[i], &err);
		xt_job_stop(daemon->jobs[i], daemon->loop.stop == XT_STOP_ABANDON);
	}
}

static void run_once(struct daemon *daemon)
{
	struct pollfd fds[FIRST_JOB + MAX_JOBS * XT_JOB_FDS] = {
		[LISTENER] = { daemon->listener, POLLIN, 0 },
		[OWNER] = { daemon->conn.socket, POLLIN, 0 },
	};
	struct xt_error err;

	for (size_t i = 0; i < daemon->job_count; i++)
		xt_job_watch(daemon->jobs[i], &fds[FIRST_JOB + i * XT_JOB_FDS]);
	xt_loop_wait(&daemon->loop, fds, FIRST_JOB + daemon->job_count * XT_JOB_FDS,
		     daemon->retry_ns);

	/* Backwards, because the last job moves into the place of one that is over. */
	for (size_t i = daemon->job_count; i-- > 0;) {
		xt_job_serve(daemon->jobs[i], &fds[FIRST_JOB + i * XT_JOB_FDS]);
		if (xt_job_destroy_if_over(daemon->jobs[i]))
			daemon->jobs[i] = daemon->jobs[--daemon->job_count];
	}
	if (fds[LISTENER].revents && !daemon->loop.stop)
		accept_client(daemon);
	if (fds[OWNER].revents && xt_ringd_conn_listen(&daemon->conn, &err))
		lose_owner(daemon, &err);
	if (xt_monotonic_ns() >= daemon->retry_ns)
		keep_owner(daemon, &err);
}

/* So that we keep no file system busy. The ready file must still be found afterwards. */
static int leave_working_dir(struct daemon *daemon, struct xt_error *err)
{
	const char *path = daemon->ready_file.path;
	char *dir = path && *path != '/' ? get_current_dir_name() : NULL;

	if (dir && asprintf(&daemon->absolute_ready_path, "%s/%s", dir, path) >= 0)
		daemon->ready_file.path = daemon->absolute_ready_path;
	free(dir);
	return chdir("/") ? XT_FAIL_ERRNO(err, "cannot-open", "cannot enter /") : 0;
}

static int begin(struct daemon *daemon, struct xt_error *err)
{
	daemon->lock = xt_daemon_proto_lock(err);
	if (daemon->lock < 0 || xt_loop_open(&daemon->loop, err))
		return -EIO;
	if (keep_owner(daemon, err))
		lose_owner(daemon, err);
	daemon->listener = xt_listen_for_packets(XT_DAEMON_SOCKET);
	if (daemon->listener < 0)
		return XT_FAIL_ERRNO(err, "cannot-open", "cannot listen on " XT_DAEMON_SOCKET);
	return xt_ready_file_publish(&daemon->ready_file, err) ?: leave_working_dir(daemon, err);
}

/* Let go of the terminal and the shell's pipes. A log file stays. */
static void release_parent(int parent)
{
	int nowhere = open("/dev/null", O_RDWR | O_CLOEXEC);
	struct stat file;

	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
		if (fd != STDERR_FILENO || fstat(fd, &file) || !S_ISREG(file.st_mode))
			dup2(nowhere, fd);
	}
	xt_close(&nowhere);
	xt_write_all(parent, "", 1);
	close(parent);
}

/* @parent is a socket to the process that waits until we are ready, or -1. */
static bool serve(const char *ready_path, int parent, struct xt_log *log)
{
	struct daemon daemon = {
		.log = log,
		.listener = -1,
		.loop = { &daemon, .on_stop = on_stop, .on_child = on_child },
		.ready_file = { ready_path },
		.conn = { .only_keeps = true, .notes = xt_log_notes(log), .socket = -1 },
	};
	struct xt_error err;

	daemon.has_failed = begin(&daemon, &err);
	if (daemon.has_failed) {
		xt_log_error(log, &err);
	} else {
		xt_log_log(log, XTL_NOTICE, "home is ready, as pid %d", getpid());
		if (parent >= 0)
			release_parent(parent);
		while (!daemon.loop.stop || daemon.job_count)
			run_once(&daemon);
	}
	stop_listening(&daemon);
	if (xt_ringd_conn_leave(&daemon.conn, &err))
		xt_log_error(log, &err);
	xt_loop_close(&daemon.loop);
	xt_close(&daemon.lock);
	xt_ready_file_withdraw(&daemon.ready_file);
	free(daemon.absolute_ready_path);
	return !daemon.has_failed;
}

bool xt_daemon_run(const char *ready_path, bool in_background, struct xt_log *log)
{
	static const struct xt_spawn how = { .has_own_session = true, .keeps_all_fds = true };
	struct xt_error err;
	int socket = -1;
	char sign;

	pid_t pid = in_background ? xt_fork_connected(&how, &socket) : 0;
	if (pid == 0)
		return serve(ready_path, socket, log);
	if (pid < 0) {
		xt_error_set_errno(&err, "cannot-start", "cannot start a process");
		xt_log_error(log, &err);
	}

	/* A daemon that fails says why itself, and sends nothing. */
	bool is_ready = read(socket, &sign, 1) == 1;
	xt_close(&socket);
	return is_ready;
}
