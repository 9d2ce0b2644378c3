#include "dom0/session/process.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "formats/base/destination.h"
#include "formats/base/io.h"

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
