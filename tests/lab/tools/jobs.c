/*
 * lab-jobs PORT FOLDER: runs the host's commands in dom0.
 *
 * Requests arrive on a virtio port, each ending in a NUL:   run ID COMMAND | kill PID SIGNAL
 * Answers are lines:                                        ready | started ID PID | ended PID
 * STATUS
 *
 * A job writes to FOLDER/ID.out and ID.err, which the host reads while it runs.
 */
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "common.h"

static void redirect(int fd, const char *folder, long id, const char *suffix)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/%ld.%s", folder, id, suffix);
	int file = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644);
	if (file < 0 || dup2(file, fd) < 0)
		die(path);
}

static pid_t start_job(const char *folder, long id, const char *command)
{
	pid_t pid = fork();
	if (pid < 0)
		die("fork");
	if (pid > 0)
		return pid;

	/* The shell that put us in the background left these two ignored. */
	signal(SIGINT, SIG_DFL);
	signal(SIGQUIT, SIG_DFL);
	sigset_t none;
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	setsid();
	redirect(STDOUT_FILENO, folder, id, "out");
	redirect(STDERR_FILENO, folder, id, "err");
	execl("/bin/sh", "sh", "-c", command, NULL);
	die("/bin/sh");
}

static void obey(int port, const char *folder, char *request)
{
	char *rest = NULL;

	if (strncmp(request, "run ", 4) == 0) {
		long id = strtol(request + 4, &rest, 10);
		dprintf(port, "started %ld %d\n", id, start_job(folder, id, rest));
	} else if (strncmp(request, "kill ", 5) == 0) {
		long pid = strtol(request + 5, &rest, 10);
		kill((pid_t)pid, (int)number(rest));
	}
}

static void read_requests(int port, const char *folder)
{
	static char pending[1 << 16];
	static size_t used;

	ssize_t got = read(port, pending + used, sizeof(pending) - used);
	if (got <= 0)
		die("the host's port");
	used += got;

	char *end;
	while ((end = memchr(pending, '\0', used))) {
		obey(port, folder, pending);
		used -= end + 1 - pending;
		memmove(pending, end + 1, used);
	}
}

static void report_ended_jobs(int port, int signals)
{
	struct signalfd_siginfo info;
	int status;
	pid_t pid;

	if (read(signals, &info, sizeof(info)) < 0)
		die("signalfd");
	while ((pid = waitpid(-1, &status, WNOHANG)) > 0)
		dprintf(port, "ended %d %d\n", pid, shell_status(status));
}

int main(int argc, char **argv)
{
	if (argc != 3)
		die_of_usage("PORT FOLDER");

	sigset_t child;
	sigemptyset(&child);
	sigaddset(&child, SIGCHLD);
	sigprocmask(SIG_BLOCK, &child, NULL);
	int signals = signalfd(-1, &child, SFD_CLOEXEC);
	int port = open(argv[1], O_RDWR | O_CLOEXEC);
	if (port < 0 || signals < 0)
		die(argv[1]);

	dprintf(port, "ready\n");
	for (;;) {
		struct pollfd fds[] = { { port, POLLIN, 0 }, { signals, POLLIN, 0 } };

		poll(fds, 2, -1);
		if (fds[0].revents)
			read_requests(port, argv[2]);
		if (fds[1].revents)
			report_ended_jobs(port, signals);
	}
}
