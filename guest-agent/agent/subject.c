#include "guest-agent/agent/subject.h"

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

void xt_subject_prepare(struct xt_subject_process *subject)
{
	sigset_t set;

	*subject = (struct xt_subject_process){ .status = -1 };
	getrlimit(RLIMIT_NOFILE, &subject->files);
	sigemptyset(&subject->ignored);
	if (signal(SIGCHLD, SIG_DFL) == SIG_IGN)
		sigaddset(&subject->ignored, SIGCHLD);
	sigemptyset(&set);
	for (size_t i = 0; i < XT_COUNT(taken); i++)
		sigaddset(&set, taken[i]);
	subject->signals = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);

	/* Blocked, they only make our calls fail. */
	sigaddset(&set, SIGPIPE);
	sigaddset(&set, SIGXFSZ);
	sigprocmask(SIG_BLOCK, &set, &subject->mask);
}

static _Noreturn void become(const struct xt_subject_process *subject, char *const *command,
			     const char *folders, int failure_pipe)
{
	if (sigismember(&subject->ignored, SIGCHLD))
		signal(SIGCHLD, SIG_IGN);
	setrlimit(RLIMIT_NOFILE, &subject->files);
	sigprocmask(SIG_SETMASK, &subject->mask, NULL);
	if (setenv(XT_FOLDERS_VARIABLE, folders, true) == 0)
		execvp(*command, command);

	int cause = errno;
	xt_write_all(failure_pipe, &cause, sizeof(cause));
	_exit(EXIT_CANNOT_RUN);
}

int xt_subject_start(struct xt_subject_process *subject, char *const *command, const char *sockets,
		     struct xt_error *err)
{
	const char *outer = getenv(XT_FOLDERS_VARIABLE);
	struct xt_buffer folders = { 0 };
	int ends[2] = { -1, -1 };
	int cause = 0;

	xt_buffer_printf(&folders, "%s%s%s", sockets, outer ? ":" : "", outer ?: "");

	pid_t pid = folders.failed || subject->signals < 0 || pipe2(ends, O_CLOEXEC) ? -1 : fork();
	if (pid == 0)
		become(subject, command, xt_buffer_borrow_text(&folders), ends[1]);
	xt_close(&ends[1]);
	if (pid < 0)
		cause = errno;
	else if (read(ends[0], &cause, sizeof(cause)) > 0)
		waitpid(pid, NULL, 0);
	xt_close(&ends[0]);
	xt_buffer_release(&folders);
	if (pid > 0 && !cause) {
		subject->pid = pid;
		return 0;
	}
	subject->status = cause == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
	errno = cause;
	return XT_FAIL_ERRNO(err, "cannot-run", "cannot run %.500s", *command);
}

bool xt_subject_has_ended(struct xt_subject_process *subject)
{
	struct signalfd_siginfo signal;
	int status = 0;

	while (read(subject->signals, &signal, sizeof(signal)) == sizeof(signal)) {
		if (signal.ssi_signo != SIGCHLD && signal.ssi_code != SI_KERNEL)
			kill(subject->pid, (int)signal.ssi_signo);
	}
	if (waitpid(subject->pid, &status, WNOHANG) <= 0)
		return false;
	subject->status =
		WIFSIGNALED(status) ? EXIT_SIGNALLED + WTERMSIG(status) : WEXITSTATUS(status);
	return true;
}
