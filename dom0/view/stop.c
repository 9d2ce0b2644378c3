#include "dom0/view/stop.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "formats/base/io.h"

static bool is_pipe_or_socket(int fd)
{
	struct stat file;

	return fstat(fd, &file) == 0 && (S_ISFIFO(file.st_mode) || S_ISSOCK(file.st_mode));
}

/* Returns the output that stands for the connection, or -1. */
static int find_connection(void)
{
	if (is_pipe_or_socket(STDERR_FILENO))
		return STDERR_FILENO;
	/* Elsewhere, stdout may be closed by a script that has read the address. */
	return getenv("SSH_CONNECTION") && !getenv("SSH_TTY") && is_pipe_or_socket(STDOUT_FILENO)
		       ? STDOUT_FILENO
		       : -1;
}

static void ignore_signal(int number)
{
	(void)number;
}

int xt_view_stop_open(struct xt_view_stop *stop, struct xt_error *err)
{
	struct sigaction hangup;
	bool is_under_nohup = sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler == SIG_IGN;
	int connection = is_under_nohup ? -1 : find_connection();
	sigset_t signals;

	sigemptyset(&signals);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGTERM);
	if (!is_under_nohup)
		sigaddset(&signals, SIGHUP);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	/* A note that nobody reads must not kill us. Unlike SIG_IGN, this does not pass an exec. */
	signal(SIGPIPE, ignore_signal);

	/* With no events asked for, epoll reports only that the other end is closed. */
	*stop = (struct xt_view_stop){ epoll_create1(EPOLL_CLOEXEC),
				       signalfd(-1, &signals, SFD_CLOEXEC) };
	if (epoll_ctl(stop->fd, EPOLL_CTL_ADD, stop->signals, &(struct epoll_event){ EPOLLIN }) ||
	    (connection >= 0 &&
	     epoll_ctl(stop->fd, EPOLL_CTL_ADD, connection, &(struct epoll_event){ 0 })))
		return XT_FAIL_ERRNO(err, "no-signals", "cannot watch for signals");
	return 0;
}

void xt_view_stop_close(struct xt_view_stop *stop)
{
	xt_close(&stop->fd);
	xt_close(&stop->signals);
}
