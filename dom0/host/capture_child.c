#include "dom0/host/capture_child.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "dom0/session/loop.h"
#include "dom0/session/session.h"
#include "formats/base/io.h"
#include "formats/base/spawn.h"

#define PROGRESS_INTERVAL_NS XT_NS_PER_S

/* Each packet to the parent says that it is recording. It is one of these, and then a text. */
enum {
	PACKET_PROGRESS = 'p',
	PACKET_CRASH = 'c',
};

static void notify(int socket, char kind, const char *text, int flags)
{
	char packet[PATH_MAX + 1];

	snprintf(packet, sizeof(packet), "%c%s", kind, text);
	send(socket, packet, strlen(packet), flags | MSG_NOSIGNAL);
}

static void notify_progress(void *context, const char *line)
{
	if (line)
		notify(*(int *)context, PACKET_PROGRESS, line, MSG_DONTWAIT);
}

static void notify_crash(void *context, const char *dir)
{
	notify(*(int *)context, PACKET_CRASH, dir, 0);
}

static int serve(int socket, struct xt_session_options options, struct xt_log *log)
{
	const struct xt_session_hooks hooks = { .progress = notify_progress,
						.context = &socket,
						.progress_interval_ns = PROGRESS_INTERVAL_NS };
	char go;

	options.crash_saved = notify_crash;
	options.crash_context = &socket;
	if (recv(socket, &go, 1, 0) != 1)
		return EXIT_SUCCESS;
	return xt_session_run(&options, &hooks, log) ? EXIT_FAILURE : EXIT_SUCCESS;
}

int xt_capture_child_fork(struct xt_capture_child *child, const struct xt_session_options *options,
			  struct xt_log *log, struct xt_error *err)
{
	static const struct xt_spawn how = {
		.death_signal = SIGTERM,
		/* Ctrl-C is for the parent, which must stop the nodes first. */
		.has_own_group = true,
		.keeps_all_fds = true,
		.keeps_signals = true,
		.ignored = XT_SIGNAL(SIGTTOU),
	};
	int socket = -1;

	pid_t pid = xt_fork_connected(&how, &socket);
	if (pid < 0)
		return XT_FAIL_ERRNO(err, "no-collector", "cannot start the hypervisor's capture");
	if (pid == 0)
		_exit(serve(socket, *options, log));
	*child = (struct xt_capture_child){ pid, socket };
	return 0;
}

void xt_capture_child_start(struct xt_capture_child *child)
{
	send(child->socket, "", 1, MSG_NOSIGNAL);
}

void xt_capture_child_dismiss(struct xt_capture_child *child)
{
	xt_close(&child->socket);
	waitpid(child->pid, NULL, 0);
	child->pid = 0;
}

void xt_capture_child_receive(struct xt_capture_child *child, struct xt_log *log)
{
	char packet[PATH_MAX + 1] = "";
	ssize_t len = recv(child->socket, packet, sizeof(packet) - 1, MSG_DONTWAIT);
	int status = 0;

	if (*packet == PACKET_PROGRESS)
		snprintf(child->progress, sizeof(child->progress), "%.255s", packet + 1);
	if (*packet == PACKET_CRASH)
		xt_buffer_add(&child->crashes, packet + 1, len);

	child->is_recording |= len > 0;
	if (len > 0 || (len < 0 && (errno == EAGAIN || errno == EINTR)))
		return;
	child->has_failed = waitpid(child->pid, &status, 0) < 0 || status != 0;
	if (WIFSIGNALED(status))
		xt_log_log(
			log, XTL_ERROR,
			"the hypervisor's capture, pid %d, was killed by signal %d, which ends the session [collector-died]",
			child->pid, WTERMSIG(status));
	child->pid = 0;
	xt_close(&child->socket);
}

void xt_capture_child_stop(struct xt_capture_child *child, bool is_urgent)
{
	if (!child->pid)
		return;
	shutdown(child->socket, SHUT_WR);
	xt_ask_to_stop(child->pid, is_urgent);
}
