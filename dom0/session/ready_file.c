#include "dom0/session/ready_file.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "formats/base/destination.h"

static bool is_pipe(int fd)
{
	return fcntl(fd, F_GETPIPE_SZ) > 0;
}

int xt_ready_file_write(struct xt_ready_file *file, struct xt_error *err)
{
	int result = file->path ? xt_destination_check(file->path, NULL, err) : 0;
	if (result || !file->path)
		return result;

	/* Open for reading too, and kept open, a FIFO holds the line until its reader comes. */
	file->fd = open(file->path, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOCTTY, 0644);
	file->is_open = file->fd >= 0;
	if (!file->is_open || (!is_pipe(file->fd) && dprintf(file->fd, "%d\n", getpid()) < 0))
		return XT_FAIL_ERRNO(err, "cannot-open", "cannot write to the ready file %s",
				     file->path);
	return 0;
}

void xt_ready_file_confirm(const struct xt_ready_file *file)
{
	if (file->is_open && is_pipe(file->fd))
		dprintf(file->fd, "%d\n", getpid());
}

int xt_ready_file_publish(struct xt_ready_file *file, struct xt_error *err)
{
	int result = xt_ready_file_write(file, err);

	xt_ready_file_confirm(file);
	return result;
}

void xt_ready_file_withdraw(struct xt_ready_file *file)
{
	char text[16] = "";
	struct stat named;

	if (!file->is_open)
		return;
	/* Our successor may have written its own pid there by now. */
	if (lstat(file->path, &named) == 0 && S_ISREG(named.st_mode) &&
	    (pread(file->fd, text, sizeof(text) - 1, 0) <= 0 || strtol(text, NULL, 10) == getpid()))
		unlink(file->path);
	close(file->fd);
	file->is_open = false;
}
