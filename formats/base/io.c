#include "formats/base/io.h"

#include <assert.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

enum {
	BACKLOG = 128,
};

union rights {
	struct cmsghdr header;
	char bytes[CMSG_SPACE(XT_MAX_PASSED_FDS * sizeof(int))];
};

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

int xt_send_with_fds(int socket, const void *data, size_t len, const int *fds, size_t fd_count)
{
	struct iovec bytes = { (void *)data, len };
	struct msghdr packet = { .msg_iov = &bytes, .msg_iovlen = 1 };
	union rights rights = { .bytes = { 0 } };

	assert(fd_count <= XT_MAX_PASSED_FDS);
	if (fd_count) {
		packet.msg_control = &rights;
		packet.msg_controllen = CMSG_SPACE(fd_count * sizeof(*fds));
		rights.header.cmsg_len = CMSG_LEN(fd_count * sizeof(*fds));
		rights.header.cmsg_level = SOL_SOCKET;
		rights.header.cmsg_type = SCM_RIGHTS;
		memcpy(CMSG_DATA(&rights.header), fds, fd_count * sizeof(*fds));
	}
	return sendmsg(socket, &packet, MSG_DONTWAIT | MSG_NOSIGNAL) < 0 ? -1 : 0;
}

ssize_t xt_receive_with_fds(int socket, void *data, size_t len, int *fds, size_t fd_count)
{
	struct iovec bytes = { data, len };
	union rights rights = { .bytes = { 0 } };
	/* Give no spare space, so that the kernel closes any further descriptors. */
	struct msghdr packet = { .msg_iov = &bytes,
				 .msg_iovlen = 1,
				 .msg_control = &rights,
				 .msg_controllen =
					 fd_count ? CMSG_LEN(fd_count * sizeof(*fds)) : 0 };

	assert(fd_count <= XT_MAX_PASSED_FDS);

	ssize_t got = recvmsg(socket, &packet, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);

	for (size_t i = 0; i < fd_count; i++)
		fds[i] = -1;
	if (fd_count && rights.header.cmsg_type == SCM_RIGHTS)
		memcpy(fds, CMSG_DATA(&rights.header), rights.header.cmsg_len - CMSG_LEN(0));
	return got;
}

static void close_unless_kept(int fd, const int *kept, size_t count)
{
	while (count && kept[count - 1] != fd)
		count--;
	if (!count && fd > STDERR_FILENO)
		close(fd);
}

/* Linux 4.4 has no close_range, and opendir() allocates, which a child of threads may not. */
void xt_close_all_but(const int *kept, size_t count)
{
	int dir = open("/proc/self/fd", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	_Alignas(struct dirent64) char entries[4096];
	const struct dirent64 *entry;
	ssize_t len;

	for (int fd = dir < 0 ? getdtablesize() : 0; fd--;)
		close_unless_kept(fd, kept, count);
	while ((len = syscall(SYS_getdents64, dir, entries, sizeof(entries))) > 0) {
		for (ssize_t at = 0; at < len; at += entry->d_reclen) {
			entry = (const void *)(entries + at);

			int fd = (int)strtol(entry->d_name, NULL, 10);
			if (fd != dir)
				close_unless_kept(fd, kept, count);
		}
	}
	xt_close(&dir);
}

void xt_close(int *fd)
{
	int saved = errno;

	if (*fd >= 0)
		close(*fd);
	*fd = -1;
	errno = saved;
}

int xt_eventfd_create(void)
{
	return eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
}

void xt_eventfd_signal(int event_fd)
{
	eventfd_write(event_fd, 1);
}

void xt_eventfd_silence(int event_fd)
{
	eventfd_t count;

	eventfd_read(event_fd, &count);
}

void xt_allow_many_files(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
		limit.rlim_cur = limit.rlim_max;
		setrlimit(RLIMIT_NOFILE, &limit);
	}
}

int xt_listen_for_packets(const char *path)
{
	struct sockaddr_un address = { AF_UNIX };
	int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

	snprintf(address.sun_path, sizeof(address.sun_path), "%s", path);
	unlink(address.sun_path);
	if (fd >= 0 &&
	    (bind(fd, (const struct sockaddr *)&address, sizeof(address)) || listen(fd, BACKLOG)))
		xt_close(&fd);
	return fd;
}

void xt_fill_standard_streams(void)
{
	for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
		/* Open it in the wrong direction, so that using the stream still fails. */
		if (fcntl(fd, F_GETFD) < 0)
			open("/dev/null", fd == STDIN_FILENO ? O_WRONLY : O_RDONLY);
	}
}

bool xt_read_word(const char *path, char word[64])
{
	FILE *file = fopen(path, "re");
	if (!file)
		return false;

	bool found = fscanf(file, "%63s", word) == 1;
	fclose(file);
	return found;
}

static int remove_entry(const char *path, XT_UNUSED const struct stat *file, XT_UNUSED int type,
			XT_UNUSED struct FTW *place)
{
	return remove(path);
}

int xt_remove_tree(const char *path)
{
	return nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
}
