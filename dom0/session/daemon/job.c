#include "dom0/session/daemon/job.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "dom0/session/daemon/proto.h"
#include "formats/base/io.h"
#include "formats/base/spawn.h"

#define MESSAGE_PREFIX "xentrail: "

enum {
	READ_BYTES = 16 * 1024,
	/* A client that takes nothing for this long is dropped, so that the others are served. */
	CLIENT_TIMEOUT_S = 2,
};

/* The session's ends of its pipes. */
struct ends {
	int messages;
	int ready;
};

struct xt_job xt_job_begin(int client, struct xt_log *log)
{
	struct timeval timeout = { .tv_sec = CLIENT_TIMEOUT_S };

	setsockopt(client, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout));
	return (struct xt_job){ .log = log, .fds = { client, -1, -1 } };
}

void xt_job_stop(struct xt_job *job)
{
	if (!job->is_running)
		return;
	sigqueue(job->pid, SIGTERM, (union sigval){ 0 });
	kill(job->pid, SIGCONT);
}

/* Nobody would know of a session whose client never had its answer. */
static void lose_client(struct xt_job *job)
{
	xt_close(&job->fds[XT_JOB_CLIENT]);
	xt_job_stop(job);
}

static void notify(struct xt_job *job, struct xt_kv *packet)
{
	if (job->fds[XT_JOB_CLIENT] < 0)
		xt_kv_release(packet);
	else if (xt_daemon_proto_send(job->fds[XT_JOB_CLIENT], packet))
		lose_client(job);
}

static void answer(struct xt_job *job, const char *kind, const char *key, uint64_t number)
{
	struct xt_kv packet = xt_daemon_proto_begin(kind);

	xt_kv_add_number(&packet, key, number);
	notify(job, &packet);
	xt_close(&job->fds[XT_JOB_CLIENT]);
}

void xt_job_refuse(struct xt_job *job, const struct xt_error *err)
{
	struct xt_kv packet = xt_daemon_proto_begin("failed");

	xt_kv_add_text(&packet, "tag", err->tag);
	xt_kv_add_text(&packet, "text", err->text);
	notify(job, &packet);
	xt_close(&job->fds[XT_JOB_CLIENT]);
}

/* By its own path, so that `ps` shows its name, unless an upgrade has put another file there. */
static void run_this_program(char *const *argv)
{
	char path[PATH_MAX];
	struct stat running;
	struct stat named;

	if (realpath(XT_THIS_PROGRAM, path) && stat(path, &named) == 0 &&
	    stat(XT_THIS_PROGRAM, &running) == 0 && named.st_dev == running.st_dev &&
	    named.st_ino == running.st_ino)
		execv(path, argv);
	execv(XT_THIS_PROGRAM, argv);
}

/* Not xt_spawn(), since the daemon must not wait for a folder that hangs. */
static pid_t fork_session(const char *dir, char *const *argv, struct ends ends)
{
	struct xt_error err;
	pid_t pid = xt_fork(&(struct xt_spawn){
		.death_signal = SIGTERM,
		.has_own_session = true,
		.placed = XT_FDS(XT_DEV_NULL, XT_DEV_NULL, ends.messages, ends.ready) });

	if (pid)
		return pid;
	if (chdir(dir)) {
		xt_error_set_errno(&err, "cannot-open", "the daemon cannot enter %s", dir);
	} else {
		run_this_program(argv);
		xt_error_set_errno(&err, "cannot-start", "the daemon cannot run `xentrail record`");
	}
	dprintf(STDERR_FILENO, "%s [%s]\n", err.text, err.tag);
	_exit(EXIT_FAILURE);
}

/* Our end never blocks. Returns false with errno set. */
static bool create_pipe(int *ours, int *theirs)
{
	int ends[2];

	if (pipe2(ends, O_CLOEXEC))
		return false;
	*ours = ends[0];
	*theirs = ends[1];
	return fcntl(*ours, F_SETFL, O_NONBLOCK) == 0;
}

static int spawn(struct xt_job *job, const struct xt_daemon_request *order, struct xt_error *err)
{
	const char *const first[] = { "xentrail", order->command, "--ready-file=/proc/self/fd/3" };
	struct ends ends = { -1, -1 };
	pid_t pid = -1;

	const char **argv = calloc(XT_COUNT(first) + order->count + 1, sizeof(*argv));
	if (!argv)
		return XT_FAIL_MEMORY(err);
	memcpy(argv, first, sizeof(first));
	for (size_t i = 0; i < order->count; i++)
		argv[XT_COUNT(first) + i] = order->words[i];

	if (create_pipe(&job->fds[XT_JOB_MESSAGES], &ends.messages) &&
	    create_pipe(&job->fds[XT_JOB_READY], &ends.ready))
		pid = fork_session(order->dir, (char *const *)argv, ends);
	xt_close(&ends.messages);
	xt_close(&ends.ready);
	free(argv);
	if (pid > 0) {
		job->pid = pid;
		job->is_running = true;
		return 0;
	}
	xt_close(&job->fds[XT_JOB_MESSAGES]);
	xt_close(&job->fds[XT_JOB_READY]);
	return XT_FAIL_ERRNO(err, "cannot-start", "the daemon cannot start a process");
}

static void take_order(struct xt_job *job)
{
	struct xt_daemon_request order = { 0 };
	struct xt_kv packet;
	struct xt_error err;

	int result = xt_daemon_proto_receive(job->fds[XT_JOB_CLIENT], &packet, &err);
	if (result == 0)
		result = xt_daemon_proto_parse_start(&packet, &order, &err);
	if (result == 0)
		result = spawn(job, &order, &err);
	if (result)
		xt_job_refuse(job, &err);
	free(order.words);
	xt_kv_release(&packet);
}

static void pass_on(struct xt_job *job, const char *line)
{
	struct xt_kv packet = xt_daemon_proto_begin("said");

	if (strncmp(line, MESSAGE_PREFIX, strlen(MESSAGE_PREFIX)) == 0)
		line += strlen(MESSAGE_PREFIX);
	xt_log_log(job->log, XTL_NOTICE, "session %d: %s", job->pid, line);
	xt_kv_add_text(&packet, "text", line);
	notify(job, &packet);
}

static void pass_on_rest(struct xt_job *job)
{
	if (job->unfinished_line.len)
		pass_on(job, xt_buffer_borrow_text(&job->unfinished_line));
	xt_buffer_release(&job->unfinished_line);
}

/* Returns whether there may be more. */
static bool read_messages(struct xt_job *job)
{
	char text[READ_BYTES];

	ssize_t got = read(job->fds[XT_JOB_MESSAGES], text, sizeof(text));
	if (got == 0)
		xt_close(&job->fds[XT_JOB_MESSAGES]);
	for (ssize_t i = 0; i < got; i++) {
		if (text[i] != '\n')
			xt_buffer_add(&job->unfinished_line, &text[i], 1);
		if (text[i] == '\n' || job->unfinished_line.len == READ_BYTES)
			pass_on_rest(job);
	}
	return got == sizeof(text);
}

static void check_ready(struct xt_job *job)
{
	char first;

	ssize_t got = read(job->fds[XT_JOB_READY], &first, 1);
	if (got >= 0)
		xt_close(&job->fds[XT_JOB_READY]);
	if (got <= 0)
		return;
	while (read_messages(job))
		continue;
	xt_log_log(job->log, XTL_NOTICE, "session %d is recording", job->pid);
	answer(job, "started", "id", job->pid);
}

void xt_job_serve(struct xt_job *job, const struct pollfd polled[XT_JOB_FDS])
{
	if (polled[XT_JOB_CLIENT].revents && job->pid)
		lose_client(job);
	else if (polled[XT_JOB_CLIENT].revents)
		take_order(job);
	if (polled[XT_JOB_MESSAGES].revents)
		read_messages(job);
	if (polled[XT_JOB_READY].revents)
		check_ready(job);
}

bool xt_job_end(struct xt_job *job, int wait_status)
{
	struct xt_error err;

	job->is_running = false;
	check_ready(job);
	while (read_messages(job))
		continue;
	pass_on_rest(job);
	if (WIFEXITED(wait_status)) {
		xt_log_log(job->log, XTL_NOTICE, "session %d has ended with status %d", job->pid,
			   WEXITSTATUS(wait_status));
		answer(job, "ended", "status", WEXITSTATUS(wait_status));
	} else {
		xt_error_set(&err, "session-died", "session %d has died of signal %d (%s)",
			     job->pid, WTERMSIG(wait_status), strsignal(WTERMSIG(wait_status)));
		xt_log_error(job->log, &err);
		xt_job_refuse(job, &err);
	}
	xt_close(&job->fds[XT_JOB_MESSAGES]);
	xt_close(&job->fds[XT_JOB_READY]);
	return wait_status == 0;
}
