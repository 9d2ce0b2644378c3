#include "dom0/session/process.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <unistd.h>

#include "formats/base/destination.h"
#include "formats/base/io.h"

int xt_take_signals(int other, struct xt_error *err)
{
	const int wanted[] = { SIGINT, SIGTERM, SIGQUIT, SIGUSR1, other };
	struct sigaction hangup;
	sigset_t set;

	sigemptyset(&set);
	for (size_t i = 0; i < XT_COUNT(wanted); i++)
		sigaddset(&set, wanted[i]);
	/* Under nohup, a hang-up is no request to stop. */
	if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
		sigaddset(&set, SIGHUP);
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);

	sigprocmask(SIG_BLOCK, &set, NULL);

	int fd = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
	return fd < 0 ? XT_FAIL_ERRNO(err, "no-signals", "cannot watch for signals") : fd;
}

static bool is_pipe(int fd)
{
	return fcntl(fd, F_GETPIPE_SZ) > 0;
}

int xt_ready_file_write(const char *path, int *fd, struct xt_error *err)
{
	if (!path)
		return 0;

	int result = xt_destination_check(path, NULL, err);
	if (result)
		return result;

	/* Open for reading too, and kept open, a FIFO holds the line until its reader comes. */
	*fd = open(path, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOCTTY, 0644);
	if (*fd < 0 || (!is_pipe(*fd) && dprintf(*fd, "%d\n", getpid()) < 0))
		return XT_FAIL_ERRNO(err, "cannot-open", "cannot write to the ready file %s", path);
	return 0;
}

void xt_ready_file_confirm(int fd)
{
	if (fd >= 0 && is_pipe(fd))
		dprintf(fd, "%d\n", getpid());
}

void xt_ready_file_withdraw(const char *path, int *fd)
{
	struct stat file;

	if (*fd >= 0 && lstat(path, &file) == 0 && S_ISREG(file.st_mode))
		unlink(path);
	xt_close(fd);
}
