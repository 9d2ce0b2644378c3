#include "dom0/session/daemon/job.h"

#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "dom0/session/daemon/proto.h"
#include "dom0/session/loop.h"
#include "formats/base/io.h"
#include "formats/base/line_reader.h"
#include "formats/base/spawn.h"
#include "formats/base/words.h"

enum {
	/* A client that takes nothing for this long is dropped, so that the others are served. */
	CLIENT_TIMEOUT_S = 2,
};

struct xt_job {
	struct xt_log *log;
	int client;			/* -1 once it has its answer */
	struct xt_line_reader messages; /* the session's stderr */
	struct xt_line_reader ready;	/* its --ready-file */
	pid_t pid;			/* 0 before the request */
	bool is_running;		/* not reaped yet, so the pid is still its own */
};

void xt_job_stop(struct xt_job *job, bool is_urgent)
{
	if (job->is_running) {
		xt_ask_to_stop(job->pid, is_urgent);
		kill(job->pid, SIGCONT);
	}
}

/* Nobody would know of a session whose client never had its answer. */
static void lose_client(struct xt_job *job)
{
	xt_close(&job->client);
	xt_job_stop(job, false);
}

static void notify(struct xt_job *job, struct xt_kv *packet)
{
	if (job->client < 0)
		xt_kv_release(packet);
	else if (xt_daemon_proto_send(job->client, packet))
		lose_client(job);
}

static void answer(struct xt_job *job, const char *kind, const char *key, uint64_t number)
{
	struct xt_kv packet = xt_daemon_proto_begin(kind);

	xt_kv_add_number(&packet, key, number);
	notify(job, &packet);
	xt_close(&job->client);
}

void xt_job_refuse(struct xt_job *job, const struct xt_error *err)
{
	struct xt_kv packet = xt_daemon_proto_begin("failed");

	xt_kv_add_text(&packet, "tag", err->tag);
	xt_kv_add_text(&packet, "text", err->text);
	notify(job, &packet);
	xt_close(&job->client);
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
static pid_t fork_session(const char *dir, char *const *argv, int messages, int ready)
{
	struct xt_error err;
	pid_t pid = xt_fork(
		&(struct xt_spawn){ .death_signal = SIGTERM,
				    .has_own_session = true,
				    .placed = XT_FDS(XT_DEV_NULL, XT_DEV_NULL, messages, ready) });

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

static int spawn(struct xt_job *job, const struct xt_daemon_request *request, struct xt_error *err)
{
	struct xt_words argv = { 0 };

	xt_words_add(&argv, "xentrail");
	xt_words_add(&argv, "%s", request->command);
	xt_words_add(&argv, "--ready-file=/proc/self/fd/3");
	for (size_t i = 0; i < request->words.count; i++)
		xt_words_add(&argv, "%s", request->words.list[i]);

	int messages = xt_line_reader_open(&job->messages);
	int ready = xt_line_reader_open(&job->ready);
	job->pid = argv.oom || messages < 0 || ready < 0
			   ? -1
			   : fork_session(request->dir, argv.list, messages, ready);
	job->is_running = job->pid > 0;
	xt_close(&messages);
	xt_close(&ready);
	xt_words_release(&argv);
	return job->is_running
		       ? 0
		       : XT_FAIL_ERRNO(err, "cannot-start", "the daemon cannot start a process");
}

static void take_request(struct xt_job *job)
{
	struct xt_daemon_request request = { 0 };
	struct xt_kv packet;
	struct xt_error err;

	int result = xt_daemon_proto_receive(job->client, &packet, &err);
	if (result == 0)
		result = xt_daemon_proto_parse_start(&packet, &request, &err);
	if (result == 0)
		result = spawn(job, &request, &err);
	if (result)
		xt_job_refuse(job, &err);
	free(request.words.list);
	xt_kv_release(&packet);
}

static void on_message(void *context, const char *line)
{
	struct xt_kv packet = xt_daemon_proto_begin("said");
	struct xt_job *job = context;

	xt_log_log(job->log, XTL_NOTICE, "session %d: %s", job->pid, xt_message_text(line));
	xt_kv_add_text(&packet, "text", xt_message_text(line));
	notify(job, &packet);
}

static void on_ready(void *context, const char *pid)
{
	struct xt_job *job = context;

	(void)pid;
	xt_line_reader_drain(&job->messages);
	xt_log_log(job->log, XTL_NOTICE, "session %d is recording", job->pid);
	answer(job, "started", "id", job->pid);
}

struct xt_job *xt_job_create(int client, struct xt_log *log)
{
	struct timeval timeout = { .tv_sec = CLIENT_TIMEOUT_S };
	struct xt_job *job = malloc(sizeof(*job));

	setsockopt(client, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout));
	if (job)
		*job = (struct xt_job){
			log, client, { -1, on_message, job }, { -1, on_ready, job }
		};
	else
		close(client);
	return job;
}

bool xt_job_destroy_if_over(struct xt_job *job)
{
	if (job->client >= 0 || job->is_running)
		return false;
	xt_line_reader_close(&job->ready);
	xt_line_reader_close(&job->messages);
	free(job);
	return true;
}

void xt_job_watch(const struct xt_job *job, struct pollfd fds[XT_JOB_FDS])
{
	fds[0] = (struct pollfd){ job->client, POLLIN };
	fds[1] = (struct pollfd){ job->messages.fd, POLLIN };
	fds[2] = (struct pollfd){ job->ready.fd, POLLIN };
}

void xt_job_serve(struct xt_job *job, const struct pollfd polled[XT_JOB_FDS])
{
	if (polled[0].revents && job->client >= 0)
		(job->pid ? lose_client : take_request)(job);
	if (polled[1].revents)
		xt_line_reader_work(&job->messages);
	if (polled[2].revents)
		xt_line_reader_work(&job->ready);
}

bool xt_job_end(struct xt_job *job, pid_t pid, int wait_status)
{
	struct xt_error err;

	if (!job->is_running || job->pid != pid)
		return false;
	job->is_running = false;
	xt_line_reader_close(&job->ready);
	xt_line_reader_close(&job->messages);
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
	return true;
}
