#include "dom0/session/pool/ssh.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "formats/base/io.h"
#include "formats/base/spawn.h"

enum {
	/* Fewer and longer turns, when copying. */
	PIPE_BYTES = 1024 * 1024,
};

static pid_t spawn_ssh(const char *host, int in, int out, int errors)
{
	const struct xt_spawn how = {
		.death_signal = SIGTERM,
		.placed = XT_FDS(in, out, errors),
		/*
		 * It stays on our terminal, to ask for a password, but Ctrl-C is only for us.
		 * Ignoring it is not enough, since the client of a ControlMaster sets handlers. Nor
		 * is blocking it, since a shell on the way to a ProxyCommand may clear the mask.
		 */
		.ignored = XT_SIGNAL(SIGINT) | XT_SIGNAL(SIGQUIT) | XT_SIGNAL(SIGHUP),
	};

	return xt_spawn(&how, "ssh",
			(const char *[]){ "ssh", "-T", "--", host, "xentrail", "envoy", NULL });
}

pid_t xt_ssh_dial(const char *host, struct xt_ssh_channel *channel,
		  struct xt_line_reader *ssh_stderr)
{
	int to[2] = { -1, -1 };
	int from[2] = { -1, -1 };
	int errors = xt_line_reader_open(ssh_stderr);
	pid_t pid = errors < 0 || pipe2(to, O_CLOEXEC) || pipe2(from, O_CLOEXEC)
			    ? -1
			    : spawn_ssh(host, to[0], from[1], errors);
	int failure = errno;
	xt_close(&to[0]);
	xt_close(&from[1]);
	xt_close(&errors);
	fcntl(from[0], F_SETPIPE_SZ, PIPE_BYTES);
	xt_ssh_channel_open(channel, from[0], to[1]);
	errno = failure;
	return pid;
}

void xt_ssh_hang_up(pid_t *ssh, struct xt_ssh_channel *channel, struct xt_line_reader *ssh_stderr)
{
	xt_line_reader_close(ssh_stderr);
	xt_ssh_channel_close(channel);
	if (*ssh > 0) {
		/* Not SIGKILL, since it may have the terminal's echo to restore. */
		kill(*ssh, SIGTERM);
		kill(*ssh, SIGCONT);
		waitpid(*ssh, NULL, 0);
	}
	*ssh = 0;
}
