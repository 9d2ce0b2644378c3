#include "formats/base/spawn.h"

#include <assert.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "formats/base/io.h"

/* Each goes by way of a copy, so that putting one in its place cannot close another. */
static int place_fds(struct xt_fd_list placed)
{
	int nothing = placed.count ? open("/dev/null", O_RDWR | O_CLOEXEC) : -1;

	for (size_t i = 0; i < placed.count; i++)
		placed.fds[i] = fcntl(placed.fds[i] == XT_DEV_NULL ? nothing : placed.fds[i],
				      F_DUPFD, (int)placed.count);
	xt_close(&nothing);
	for (size_t i = 0; i < placed.count; i++) {
		if (dup2(placed.fds[i], (int)i) < 0)
			return -1;
		close(placed.fds[i]);
	}
	return 0;
}

static void close_other_fds(const struct xt_spawn *how, int link)
{
	int kept[2 * XT_SPAWN_MAX_FDS + 1] = { link };
	size_t count = 1;

	for (size_t i = 0; i < how->placed.count; i++)
		kept[count++] = (int)i;
	for (size_t i = 0; i < how->kept.count; i++) {
		assert(how->kept.fds[i] < 0 || how->kept.fds[i] >= (int)how->placed.count);
		kept[count++] = how->kept.fds[i];
	}
	xt_close_all_but(kept, count);
}

static void set_signals(const struct xt_spawn *how, sigset_t mask)
{
	if (!how->keeps_signals) {
		sigemptyset(&mask);
		signal(SIGINT, SIG_DFL);
		signal(SIGTERM, SIG_DFL);
	}
	for (int number = 1; number < XT_SIGNAL_BITS; number++) {
		if (how->ignored & XT_SIGNAL(number)) {
			signal(number, SIG_IGN);
			sigaddset(&mask, number);
		}
	}
	sigprocmask(SIG_SETMASK, &mask, NULL);
}

/* Another thread may have held any lock at the fork, so this makes only system calls. */
static int set_up_child(const struct xt_spawn *how, pid_t parent, const sigset_t *mask, int *link)
{
	if (*link >= 0 && *link < (int)how->placed.count)
		*link = fcntl(*link, F_DUPFD_CLOEXEC, (int)how->placed.count);
	if ((how->has_own_session && setsid() < 0) || (how->has_own_group && setpgid(0, 0)))
		return -1;
	if (how->name)
		prctl(PR_SET_NAME, how->name);
	/* The parent may have died before we asked to be told of that. */
	if (how->death_signal &&
	    (prctl(PR_SET_PDEATHSIG, how->death_signal) || getppid() != parent))
		return -1;
	if ((how->prepare && how->prepare(how->context)) || place_fds(how->placed))
		return -1;
	if (!how->keeps_all_fds)
		close_other_fds(how, *link);
	set_signals(how, *(how->mask ?: mask));
	return 0;
}

static _Noreturn void fail_child(int link)
{
	send(link, &errno, sizeof(errno), MSG_NOSIGNAL);
	_exit(EXIT_FAILURE);
}

/* @link is NULL, or gets this side's end of a socket. A child that @reports sends its errno. */
static pid_t start(const struct xt_spawn *how, int *link, bool reports)
{
	pid_t parent = getpid();
	int ends[2] = { -1, -1 };
	sigset_t before;
	sigset_t all;

	assert(!how->has_own_group || !how->has_own_session);
	if (link && socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
		return -1;

	/* No signal may reach the child before it has its own mask. */
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	pid_t pid = fork();
	if (pid)
		pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (pid <= 0)
		xt_close(&ends[0]);
	if (pid)
		xt_close(&ends[1]);
	else if (set_up_child(how, parent, &before, &ends[1]))
		fail_child(reports ? ends[1] : -1);
	if (link)
		*link = ends[pid == 0];
	return pid;
}

pid_t xt_fork(const struct xt_spawn *how)
{
	return start(how, NULL, false);
}

pid_t xt_fork_connected(const struct xt_spawn *how, int *socket)
{
	return start(how, socket, false);
}

pid_t xt_spawn(const struct xt_spawn *how, const char *program, const char *const *argv)
{
	int link = -1;
	int cause = 0;

	pid_t pid = start(how, &link, true);
	if (pid == 0) {
		execvp(program, (char *const *)argv);
		fail_child(link);
	}
	/* The exec closes the child's end. */
	while (pid > 0 && read(link, &cause, sizeof(cause)) < 0 && errno == EINTR)
		continue;
	xt_close(&link);
	if (!cause)
		return pid;
	waitpid(pid, NULL, 0);
	errno = cause;
	return -1;
}

int xt_shell_status(int wait_status)
{
	return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}
