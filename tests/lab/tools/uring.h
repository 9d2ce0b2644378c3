/* Sending and receiving through io_uring, in the caller or in one of its workers. */
#pragma once

#include <linux/io_uring.h>

#include "tests/lab/tools/calls.h"

static inline char *map_ring(int ring, size_t len, off_t offset)
{
	void *memory = mmap(NULL, len, PROT_READ | PROT_WRITE, MAP_SHARED, ring, offset);

	if (memory == MAP_FAILED)
		die("mmap");
	return memory;
}

/* A new ring has its one request at index 0, and its array of indices is all zeros. */
static inline long by_uring(uint8_t opcode, uint8_t flags, int fd, char *data, size_t len)
{
	enum {
		RING_BYTES = 4096
	};
	struct io_uring_params layout = { 0 };
	int ring = (int)must(syscall(SYS_io_uring_setup, 1, &layout), "io_uring_setup");
	char *rings = map_ring(ring, RING_BYTES, IORING_OFF_SQ_RING);
	struct io_uring_sqe *request = (void *)map_ring(ring, sizeof(*request), IORING_OFF_SQES);

	*request = (struct io_uring_sqe){ opcode, flags, .fd = fd, .addr = (uintptr_t)data,
					  .len = len };
	*(uint32_t *)(rings + layout.sq_off.tail) = 1;
	must(syscall(SYS_io_uring_enter, ring, 1, 1, IORING_ENTER_GETEVENTS, NULL, 0),
	     "io_uring_enter");

	long moved = ((struct io_uring_cqe *)(rings + layout.cq_off.cqes))->res;
	munmap(request, sizeof(*request));
	munmap(rings, RING_BYTES);
	close(ring);
	errno = (int)-moved;
	return moved;
}

static inline long by_uring_send(int fd, char *data, size_t len)
{
	return by_uring(IORING_OP_SEND, 0, fd, data, len);
}

static inline long by_uring_receive(int fd, char *data, size_t len)
{
	return by_uring(IORING_OP_RECV, 0, fd, data, len);
}

static inline long by_workers_send(int fd, char *data, size_t len)
{
	return by_uring(IORING_OP_SEND, IOSQE_ASYNC, fd, data, len);
}

static inline long by_workers_receive(int fd, char *data, size_t len)
{
	return by_uring(IORING_OP_RECV, IOSQE_ASYNC, fd, data, len);
}

static const struct call uring_sends[] = { { "other", by_uring_send },
					   { "other", by_workers_send } };
static const struct call uring_receives[] = { { "other", by_uring_receive },
					      { "other", by_workers_receive } };
