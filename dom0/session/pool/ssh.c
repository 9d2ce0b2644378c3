#include "dom0/session/pool/ssh.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "formats/base/io.h"

enum {
	/* Fewer and longer turns, when copying. */
	PIPE_BYTES = 1024 * 1024,
};

static void become_ssh(const char *host, const int ends[3])
{
	const int signals[] = { SIGINT, SIGQUIT, SIGHUP };
	sigset_t blocked;

	/*
	 * It stays on our terminal, to ask for a password; but Ctrl-C is only for us. To ignore it
	 * is not enough, since the client of a ControlMaster sets handlers of its own. Nor is
	 * blocking it, since a shell on the way to a ProxyCommand may clear the mask.
	 */
	sigemptyset(&blocked);
	for (size_t i = 0; i < XT_COUNT(signals); i++) {
		signal(signals[i], SIG_IGN);
		sigaddset(&blocked, signals[i]);
	}
	prctl(PR_SET_PDEATHSIG, SIGTERM);
	sigprocmask(SIG_SETMASK, &blocked, NULL);
	for (int i = STDIN_FILENO; i <= STDERR_FILENO; i++)
		dup2(ends[i], i);
	execlp("ssh", "ssh", "-T", "--", host, "xentrail", "envoy", NULL);
	dprintf(STDERR_FILENO, "cannot run ssh: %s\n", strerror(errno));
	_exit(127);
}

pid_t xt_ssh_dial(const char *host, struct xt_ssh_channel *channel,
		  struct xt_line_reader *complaints)
{
	int to[2] = { -1, -1 };
	int from[2] = { -1, -1 };
	int errors = xt_line_reader_open(complaints);
	pid_t pid = errors < 0 || pipe2(to, O_CLOEXEC) || pipe2(from, O_CLOEXEC) ? -1 : fork();

	if (pid == 0)
		become_ssh(host, (int[]){ to[0], from[1], errors });

	int failure = errno;
	xt_close(&to[0]);
	xt_close(&from[1]);
	xt_close(&errors);
	fcntl(from[0], F_SETPIPE_SZ, PIPE_BYTES);
	xt_ssh_channel_open(channel, from[0], to[1]);
	errno = failure;
	return pid;
}

void xt_ssh_hang_up(pid_t *ssh, struct xt_ssh_channel *channel, struct xt_line_reader *complaints)
{
	xt_line_reader_close(complaints);
	xt_ssh_channel_close(channel);
	if (*ssh > 0) {
		/* Not SIGKILL, since it may have the terminal's echo to restore. */
		kill(*ssh, SIGTERM);
		kill(*ssh, SIGCONT);
		waitpid(*ssh, NULL, 0);
	}
	*ssh = 0;
}
