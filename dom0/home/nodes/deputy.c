#include "dom0/home/nodes/deputy.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "dom0/home/session.h"
#include "formats/base/io.h"

#define PROGRESS_INTERVAL_NS XT_NS_PER_S

/* Each packet to the parent says that it is recording. It is one of these, and then a text. */
enum {
	PACKET_PROGRESS = 'p',
	PACKET_CRASH = 'c',
};

static void tell(int socket, char kind, const char *text, int flags)
{
	char packet[PATH_MAX + 1];

	snprintf(packet, sizeof(packet), "%c%s", kind, text);
	send(socket, packet, strlen(packet), flags | MSG_NOSIGNAL);
}

static void tell_progress(void *context, const char *line)
{
	if (line)
		tell(*(int *)context, PACKET_PROGRESS, line, MSG_DONTWAIT);
}

static void tell_crash(void *context, const char *folder)
{
	tell(*(int *)context, PACKET_CRASH, folder, 0);
}

static void tell_started(void *context, const struct xt_cpuset *cpus)
{
	(void)cpus;
	tell_progress(context, "");
}

static int serve(int socket, struct xt_session_options options, struct xt_log *log)
{
	const struct xt_session_hooks hooks = { .started = tell_started,
						.progress = tell_progress,
						.context = &socket,
						.progress_interval_ns = PROGRESS_INTERVAL_NS };
	char order;

	options.crash_saved = tell_crash;
	options.crash_context = &socket;

	/* Ctrl-C is for the parent, which must stop the nodes first. */
	setpgid(0, 0);
	signal(SIGTTOU, SIG_IGN);
	prctl(PR_SET_PDEATHSIG, SIGTERM);
	if (recv(socket, &order, 1, 0) != 1)
		return EXIT_SUCCESS;
	return xt_session_run(&options, &hooks, log) ? EXIT_FAILURE : EXIT_SUCCESS;
}

int xt_deputy_fork(struct xt_deputy *deputy, const struct xt_session_options *options,
		   struct xt_log *log, struct xt_error *err)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
		return XT_FAIL_ERRNO(err, "no-collector", "cannot start the hypervisor's capture");

	pid_t pid = fork();
	if (pid == 0) {
		close(ends[0]);
		_exit(serve(ends[1], *options, log));
	}
	xt_close(&ends[1]);
	if (pid < 0) {
		xt_close(&ends[0]);
		return XT_FAIL_ERRNO(err, "no-collector", "cannot start the hypervisor's capture");
	}
	*deputy = (struct xt_deputy){ pid, ends[0] };
	return 0;
}

void xt_deputy_start(struct xt_deputy *deputy)
{
	send(deputy->socket, "", 1, MSG_NOSIGNAL);
}

void xt_deputy_dismiss(struct xt_deputy *deputy)
{
	xt_close(&deputy->socket);
	waitpid(deputy->pid, NULL, 0);
	deputy->pid = 0;
}

void xt_deputy_hear(struct xt_deputy *deputy, struct xt_log *log)
{
	char packet[PATH_MAX + 1] = "";
	ssize_t len = recv(deputy->socket, packet, sizeof(packet) - 1, MSG_DONTWAIT);
	int status = 0;

	if (*packet == PACKET_PROGRESS)
		snprintf(deputy->progress, sizeof(deputy->progress), "%.255s", packet + 1);
	if (*packet == PACKET_CRASH)
		xt_buffer_add(&deputy->crashes, packet + 1, len);

	deputy->is_recording |= len > 0;
	if (len > 0 || (len < 0 && (errno == EAGAIN || errno == EINTR)))
		return;
	deputy->has_failed = waitpid(deputy->pid, &status, 0) < 0 || status != 0;
	if (WIFSIGNALED(status))
		xt_log_say(
			log, XTL_ERROR,
			"the hypervisor's capture, pid %d, was killed by signal %d, which ends the session [collector-died]",
			deputy->pid, WTERMSIG(status));
	deputy->pid = 0;
	xt_close(&deputy->socket);
}

void xt_deputy_stop(struct xt_deputy *deputy, bool is_urgent)
{
	if (!deputy->pid)
		return;
	shutdown(deputy->socket, SHUT_WR);
	if (is_urgent) {
		kill(deputy->pid, SIGTERM);
		kill(deputy->pid, SIGINT);
	} else {
		sigqueue(deputy->pid, SIGTERM, (union sigval){ 0 });
	}
}
