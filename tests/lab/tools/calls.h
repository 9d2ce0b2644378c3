/* Every call that sends or receives, behind one signature. Each returns what it moved. */
#pragma once

#include <fcntl.h>
#include <linux/net.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "tests/lab/tools/pairs.h"

struct call {
	const char *name;
	long (*move)(int fd, char *data, size_t len);
};

/* The first part is short, so that a payload spans both. */
#define PARTS(data, len) ((struct iovec[]){ { data, 5 }, { (data) + 5, (len)-5 } })
#define MESSAGE(data, len) ((struct msghdr){ .msg_iov = PARTS(data, len), .msg_iovlen = 2 })

static inline long by_write(int fd, char *data, size_t len)
{
	return write(fd, data, len);
}

static inline long by_read(int fd, char *data, size_t len)
{
	return read(fd, data, len);
}

static inline long by_writev(int fd, char *data, size_t len)
{
	return writev(fd, PARTS(data, len), 2);
}

static inline long by_readv(int fd, char *data, size_t len)
{
	return readv(fd, PARTS(data, len), 2);
}

/* A 32-bit program has two ways in. Whichever its C library takes, it uses both. */
static inline long by_sendto(int fd, char *data, size_t len)
{
#ifdef SYS_socketcall
	return syscall(SYS_socketcall, SYS_SEND, (long[]){ fd, (long)data, (long)len, 0 });
#else
	return send(fd, data, len, 0);
#endif
}

static inline long by_recvfrom(int fd, char *data, size_t len)
{
#ifdef SYS_socketcall
	return syscall(SYS_socketcall, SYS_RECV, (long[]){ fd, (long)data, (long)len, 0 });
#else
	return recv(fd, data, len, 0);
#endif
}

static inline long by_sendmsg(int fd, char *data, size_t len)
{
	return syscall(SYS_sendmsg, fd, &MESSAGE(data, len), 0);
}

static inline long by_recvmsg(int fd, char *data, size_t len)
{
	return syscall(SYS_recvmsg, fd, &MESSAGE(data, len), 0);
}

static inline long by_peeking(int fd, char *data, size_t len)
{
	return recv(fd, data, len, MSG_PEEK);
}

static inline long by_sendfile(int fd, char *data, size_t len)
{
	int file = (int)must(memfd_create("data", 0), "memfd_create");

	must(pwrite(file, data, len, 0), "pwrite");

	long moved = sendfile(fd, file, NULL, len);
	close(file);
	return moved;
}

static inline long by_splicing_to(int fd, char *data, size_t len)
{
	int ends[2];

	must(pipe(ends), "pipe");
	must(write(ends[1], data, len), "write");

	long moved = splice(ends[0], NULL, fd, NULL, len, 0);
	close(ends[0]);
	close(ends[1]);
	return moved;
}

static inline long by_splicing_from(int fd, char *data, size_t len)
{
	int ends[2];

	must(pipe(ends), "pipe");

	long moved = read(ends[0], data, must(splice(fd, NULL, ends[1], NULL, len, 0), "splice"));
	close(ends[0]);
	close(ends[1]);
	return moved;
}

static const struct call sends[] = {
	{ "write", by_write },	   { "writev", by_writev },	{ "sendto", by_sendto },
	{ "sendmsg", by_sendmsg }, { "sendfile", by_sendfile }, { "splice", by_splicing_to },
};
static const struct call receives[] = {
	{ "read", by_read },	   { "readv", by_readv },	   { "recvfrom", by_recvfrom },
	{ "recvmsg", by_recvmsg }, { "splice", by_splicing_from }, { "read", by_read },
};
static const struct call peek = { "recvfrom", by_peeking };
