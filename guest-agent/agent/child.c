#include "guest-agent/agent/child.h"

#include <sys/wait.h>

#include "formats/base/spawn.h"

enum {
	EXIT_CANNOT_RUN = 126,
	EXIT_NOT_FOUND = 127,
};

int xt_child_prepare(struct xt_child_process *child, struct xt_error *err)
{
	*child = (struct xt_child_process){ .status = -1 };
	getrlimit(RLIMIT_NOFILE, &child->files);
	sigprocmask(SIG_BLOCK, NULL, &child->mask);
	child->ignores_sigchld = signal(SIGCHLD, SIG_DFL) == SIG_IGN;
	child->signals =
		xt_signals_take(XT_SIGNAL(SIGHUP) | XT_SIGNAL(SIGQUIT) | XT_SIGNAL(SIGUSR1) |
					XT_SIGNAL(SIGUSR2) | XT_SIGNAL(SIGCHLD),
				err);
	return child->signals < 0 ? child->signals : 0;
}

static int restore_inherited(const void *context)
{
	const struct xt_child_process *child = context;

	if (child->ignores_sigchld)
		signal(SIGCHLD, SIG_IGN);
	return setrlimit(RLIMIT_NOFILE, &child->files);
}

int xt_child_start(struct xt_child_process *child, char *const *command, struct xt_error *err)
{
	const struct xt_spawn how = { .keeps_all_fds = true,
				      .keeps_signals = true,
				      .mask = &child->mask,
				      .prepare = restore_inherited,
				      .context = child };
	pid_t pid = xt_spawn(&how, *command, (const char *const *)command);

	if (pid > 0) {
		child->pid = pid;
		return 0;
	}
	child->status = errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
	return XT_FAIL_ERRNO(err, "cannot-run", "cannot run %.500s", *command);
}

bool xt_child_has_ended(struct xt_child_process *child)
{
	struct signalfd_siginfo signal;
	int status = 0;

	while (xt_signals_read(child->signals, &signal)) {
		if (signal.ssi_signo != SIGCHLD && signal.ssi_code != SI_KERNEL)
			kill(child->pid, (int)signal.ssi_signo);
	}
	if (waitpid(child->pid, &status, WNOHANG) <= 0)
		return false;
	child->status = xt_shell_status(status);
	return true;
}
