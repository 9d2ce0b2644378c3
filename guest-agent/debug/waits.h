/* What a process's threads are waiting for, as /proc shows it. Nothing here stops one. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

enum {
	/* A thread that relays for one client has two. Counting stops here. */
	XT_MANY_CONNECTIONS = 3,
};

struct xt_listening_socket {
	uint64_t inode;
	bool has_backlog; /* which the kernel tells only of TCP */
};

/* The listening sockets of a process's network namespace. The caller frees the list. */
struct xt_listeners {
	struct xt_listening_socket *list;
	size_t count;
};

struct xt_listeners xt_listeners_read(pid_t pid, bool only_tcp);
const struct xt_listening_socket *xt_listeners_find(const struct xt_listeners *listeners,
						    uint64_t inode);

struct xt_descriptor {
	uint64_t socket; /* its inode, or 0 */
	bool is_epoll;
};

struct xt_descriptor xt_descriptor_read(pid_t pid, int fd);

enum xt_wait_kind {
	XT_WAIT_RUNNING,
	XT_WAIT_OTHER,
	XT_WAIT_ONE,  /* as in accept() or read() */
	XT_WAIT_POLL, /* or select() */
	XT_WAIT_EPOLL,
};

struct xt_syscall_wait {
	enum xt_wait_kind kind;
	int epoll_fd;
	unsigned int listeners;
	unsigned int connections;
	unsigned int others; /* descriptors that are no sockets */
};

struct xt_syscall_wait xt_wait_of_thread(pid_t pid, pid_t tid,
					 const struct xt_listeners *listeners);
struct xt_syscall_wait xt_wait_of_epoll(pid_t pid, int fd, const struct xt_listeners *listeners);
