#include "dom0/view/stop.h"

#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/stat.h>
#include <unistd.h>

#include "formats/base/io.h"
#include "formats/base/signals.h"

/* Returns 0, or -1 with errno set. With no events asked for, epoll reports only a closed end. */
static int watch_output(const struct xt_view_stop *stop, int fd)
{
	struct stat file;

	if (fstat(fd, &file) || !(S_ISFIFO(file.st_mode) || S_ISSOCK(file.st_mode)))
		return 0;
	return epoll_ctl(stop->fd, EPOLL_CTL_ADD, fd, &(struct epoll_event){ 0 });
}

/*
 * Through a ControlMaster, sshd closes only stdout. But so does a script that has read the address,
 * so stdout counts only where ssh may be its reader. sudo hides ssh's variables.
 */
static int watch_connection(const struct xt_view_stop *stop)
{
	bool may_be_remote = (getenv("SSH_CONNECTION") || getenv("SUDO_USER")) &&
			     !getenv("SSH_TTY") && !isatty(STDERR_FILENO);

	return watch_output(stop, STDERR_FILENO)
		       ?: may_be_remote ? watch_output(stop, STDOUT_FILENO)
					: 0;
}

int xt_view_stop_open(struct xt_view_stop *stop, struct xt_error *err)
{
	*stop = (struct xt_view_stop){ epoll_create1(EPOLL_CLOEXEC), xt_signals_take(0, err) };
	if (stop->signals < 0)
		return stop->signals;
	if (epoll_ctl(stop->fd, EPOLL_CTL_ADD, stop->signals, &(struct epoll_event){ EPOLLIN }) ||
	    (!xt_is_under_nohup() && watch_connection(stop)))
		return XT_FAIL_ERRNO(err, "no-signals", "cannot watch for signals");
	return 0;
}

void xt_view_stop_close(struct xt_view_stop *stop)
{
	xt_close(&stop->fd);
	xt_close(&stop->signals);
}
