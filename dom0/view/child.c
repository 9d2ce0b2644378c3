#include "dom0/view/child.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
	NICENESS = 10,
};

pid_t xt_child_fork(int death_signal)
{
	pid_t parent = getpid();
	pid_t pid = fork();
	sigset_t none;

	if (pid)
		return pid;
	/* Ctrl-C is for the server, which ends its children in their order. */
	setsid();
	prctl(PR_SET_PDEATHSIG, death_signal);
	if (getppid() != parent)
		_exit(1);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	return 0;
}

pid_t xt_child_run(const char *const *words, const int outputs[2], bool may_wait_for_others)
{
	pid_t pid = xt_child_fork(SIGTERM);

	if (pid)
		return pid;

	int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
	dup2(nothing, STDIN_FILENO);
	dup2(outputs ? outputs[0] : nothing, STDOUT_FILENO);
	dup2(outputs ? outputs[1] : nothing, STDERR_FILENO);
	closefrom(STDERR_FILENO + 1);
	if (may_wait_for_others)
		setpriority(PRIO_PROCESS, 0, NICENESS);
	execv("/proc/self/exe", (char *const *)words);
	_exit(127);
}
