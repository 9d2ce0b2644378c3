#include "guest-agent/agent/child.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <unistd.h>

#include "formats/base/buffer.h"
#include "formats/base/io.h"
#include "guest-agent/lib/protocol.h"

enum {
	EXIT_CANNOT_RUN = 126,
	EXIT_NOT_FOUND = 127,
	EXIT_SIGNALLED = 128,
};

static const int taken[] = { SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGCHLD };

void xt_child_prepare(struct xt_child_process *child)
{
	sigset_t set;

	*child = (struct xt_child_process){ .status = -1 };
	getrlimit(RLIMIT_NOFILE, &child->files);
	sigemptyset(&child->ignored);
	if (signal(SIGCHLD, SIG_DFL) == SIG_IGN)
		sigaddset(&child->ignored, SIGCHLD);
	sigemptyset(&set);
	for (size_t i = 0; i < XT_COUNT(taken); i++)
		sigaddset(&set, taken[i]);
	child->signals = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);

	/* Blocked, they only make our calls fail. */
	sigaddset(&set, SIGPIPE);
	sigaddset(&set, SIGXFSZ);
	sigprocmask(SIG_BLOCK, &set, &child->mask);
}

static _Noreturn void become(const struct xt_child_process *child, char *const *command,
			     const char *dirs, int failure_pipe)
{
	if (sigismember(&child->ignored, SIGCHLD))
		signal(SIGCHLD, SIG_IGN);
	setrlimit(RLIMIT_NOFILE, &child->files);
	sigprocmask(SIG_SETMASK, &child->mask, NULL);
	if (setenv(XT_DIRS_VARIABLE, dirs, true) == 0)
		execvp(*command, command);

	int cause = errno;
	xt_write_all(failure_pipe, &cause, sizeof(cause));
	_exit(EXIT_CANNOT_RUN);
}

int xt_child_start(struct xt_child_process *child, char *const *command, const char *sockets,
		   struct xt_error *err)
{
	const char *outer = getenv(XT_DIRS_VARIABLE);
	struct xt_buffer dirs = { 0 };
	int ends[2] = { -1, -1 };
	int cause = 0;

	xt_buffer_printf(&dirs, "%s%s%s", sockets, outer ? ":" : "", outer ?: "");

	pid_t pid = dirs.failed || child->signals < 0 || pipe2(ends, O_CLOEXEC) ? -1 : fork();
	if (pid == 0)
		become(child, command, xt_buffer_borrow_text(&dirs), ends[1]);
	xt_close(&ends[1]);
	if (pid < 0)
		cause = errno;
	else if (read(ends[0], &cause, sizeof(cause)) > 0)
		waitpid(pid, NULL, 0);
	xt_close(&ends[0]);
	xt_buffer_release(&dirs);
	if (pid > 0 && !cause) {
		child->pid = pid;
		return 0;
	}
	child->status = cause == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
	errno = cause;
	return XT_FAIL_ERRNO(err, "cannot-run", "cannot run %.500s", *command);
}

bool xt_child_has_ended(struct xt_child_process *child)
{
	struct signalfd_siginfo signal;
	int status = 0;

	while (read(child->signals, &signal, sizeof(signal)) == sizeof(signal)) {
		if (signal.ssi_signo != SIGCHLD && signal.ssi_code != SI_KERNEL)
			kill(child->pid, (int)signal.ssi_signo);
	}
	if (waitpid(child->pid, &status, WNOHANG) <= 0)
		return false;
	child->status =
		WIFSIGNALED(status) ? EXIT_SIGNALLED + WTERMSIG(status) : WEXITSTATUS(status);
	return true;
}
