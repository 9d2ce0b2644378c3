#include "formats/base/io.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <unistd.h>

/* Count the result of one read or write into *@done. False means that it failed for good. */
static bool advance(ssize_t result, size_t *done)
{
	if (result > 0)
		*done += result;
	if (result == 0)
		errno = ENODATA;
	return result > 0 || errno == EINTR;
}

int xt_write_all(int fd, const void *data, size_t len)
{
	for (size_t done = 0; done < len;) {
		if (!advance(write(fd, (const char *)data + done, len - done), &done))
			return -1;
	}
	return 0;
}

int xt_pwrite_all(int fd, const void *data, size_t len, uint64_t offset)
{
	for (size_t done = 0; done < len;) {
		off_t at = (off_t)(offset + done);

		if (!advance(pwrite(fd, (const char *)data + done, len - done, at), &done))
			return -1;
	}
	return 0;
}

int xt_pread_all(int fd, void *data, size_t len, uint64_t offset)
{
	for (size_t done = 0; done < len;) {
		off_t at = (off_t)(offset + done);

		if (!advance(pread(fd, (char *)data + done, len - done, at), &done))
			return -1;
	}
	return 0;
}

void xt_close(int *fd)
{
	int saved = errno;

	if (*fd >= 0)
		close(*fd);
	*fd = -1;
	errno = saved;
}

int xt_bell_create(void)
{
	return eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
}

void xt_bell_ring(int bell)
{
	eventfd_write(bell, 1);
}

void xt_bell_silence(int bell)
{
	eventfd_t rings;

	eventfd_read(bell, &rings);
}

void xt_allow_many_files(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
		limit.rlim_cur = limit.rlim_max;
		setrlimit(RLIMIT_NOFILE, &limit);
	}
}
