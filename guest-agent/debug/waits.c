#include "guest-agent/debug/waits.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "formats/base/buffer.h"
#include "guest-agent/debug/memory.h"
#include "guest-agent/os/proc.h"

enum {
	/* Of a longer list for poll() or select(), the start tells enough. */
	MAX_POLLED = 1024,
	TCP_STATE_LISTEN = 0xa,
	UNIX_FLAG_LISTEN = 0x10000,
};

/* The columns of /proc/net/tcp and /proc/net/unix. */
enum {
	TCP_STATE = 3,
	TCP_QUEUES = 4, /* SENT:RECEIVED, of which a listener's second is its backlog */
	TCP_INODE = 9,
	UNIX_FLAGS = 3,
	UNIX_INODE = 6,
};

struct counter {
	pid_t pid;
	const struct xt_listeners *listeners;
	struct xt_syscall_wait wait;
};

static const char *find_column(const char *line, int column)
{
	line += strspn(line, " ");
	while (column--) {
		line += strcspn(line, " ");
		line += strspn(line, " ");
	}
	return line;
}

static uint64_t read_column(const char *line, int column, int base)
{
	return strtoull(find_column(line, column), NULL, base);
}

static void add_listener(struct xt_listeners *listeners, uint64_t inode, bool has_backlog)
{
	(void)XT_APPEND(listeners->list, listeners->count,
			(struct xt_listening_socket){ inode, has_backlog });
}

/* The kernel lists them first, and may have a great many connections after them. */
static void read_tcp_listeners(struct xt_listeners *listeners, FILE *file)
{
	char line[XT_PROC_LINE_BYTES];

	for (bool is_heading = true; xt_proc_next_line(file, line); is_heading = false) {
		if (is_heading)
			continue;
		if (read_column(line, TCP_STATE, 16) != TCP_STATE_LISTEN) {
			fclose(file);
			return;
		}

		const char *backlog = strchr(find_column(line, TCP_QUEUES), ':');
		add_listener(listeners, read_column(line, TCP_INODE, 10),
			     backlog && strtoull(backlog + 1, NULL, 16));
	}
}

struct xt_listeners xt_listeners_read(pid_t pid, bool only_tcp)
{
	struct xt_listeners listeners = { 0 };
	FILE *file = only_tcp ? NULL : fopen(xt_proc_path("%d/net/unix", pid).text, "re");
	char line[XT_PROC_LINE_BYTES];

	while (xt_proc_next_line(file, line)) {
		if (read_column(line, UNIX_FLAGS, 16) & UNIX_FLAG_LISTEN)
			add_listener(&listeners, read_column(line, UNIX_INODE, 10), false);
	}
	read_tcp_listeners(&listeners, fopen(xt_proc_path("%d/net/tcp", pid).text, "re"));
	read_tcp_listeners(&listeners, fopen(xt_proc_path("%d/net/tcp6", pid).text, "re"));
	return listeners;
}

const struct xt_listening_socket *xt_listeners_find(const struct xt_listeners *listeners,
						    uint64_t inode)
{
	for (size_t i = 0; inode && i < listeners->count; i++) {
		if (listeners->list[i].inode == inode)
			return &listeners->list[i];
	}
	return NULL;
}

struct xt_descriptor xt_descriptor_read(pid_t pid, int fd)
{
	static const char socket[] = "socket:[";
	char target[64] = "";

	if (readlink(xt_proc_path("%d/fd/%d", pid, fd).text, target, sizeof(target) - 1) < 0)
		return (struct xt_descriptor){ 0 };
	if (strncmp(target, socket, strlen(socket)) == 0)
		return (struct xt_descriptor){ strtoull(target + strlen(socket), NULL, 10) };
	return (struct xt_descriptor){ .is_epoll = strcmp(target, "anon_inode:[eventpoll]") == 0 };
}

static void count(struct counter *counter, int fd)
{
	struct xt_syscall_wait *wait = &counter->wait;

	if (fd < 0 || wait->connections == XT_MANY_CONNECTIONS)
		return;

	uint64_t socket = xt_descriptor_read(counter->pid, fd).socket;
	if (!socket)
		wait->others++;
	else if (xt_listeners_find(counter->listeners, socket))
		wait->listeners++;
	else
		wait->connections++;
}

struct xt_syscall_wait xt_wait_of_epoll(pid_t pid, int fd, const struct xt_listeners *listeners)
{
	struct counter counter = { pid, listeners, { XT_WAIT_EPOLL, fd } };
	FILE *file = fopen(xt_proc_path("%d/fdinfo/%d", pid, fd).text, "re");
	char line[XT_PROC_LINE_BYTES];

	while (xt_proc_next_line(file, line)) {
		if (strncmp(line, "tfd:", strlen("tfd:")) == 0)
			count(&counter, (int)read_column(line, 1, 10));
	}
	return counter.wait;
}

static void count_polled(struct counter *counter, uint64_t address, uint64_t length)
{
	struct pollfd list[MAX_POLLED];
	size_t got = xt_memory_read(counter->pid, address, (uint8_t *)list,
				    xt_min(length, MAX_POLLED) * sizeof(*list));

	counter->wait.kind = XT_WAIT_POLL;
	for (size_t i = 0; i < got / sizeof(*list); i++)
		count(counter, list[i].fd);
}

static void count_selected(struct counter *counter, uint64_t address, uint64_t length)
{
	uint8_t bits[MAX_POLLED / 8] = { 0 };

	length = xt_min(length, MAX_POLLED);
	xt_memory_read(counter->pid, address, bits, (length + 7) / 8);
	counter->wait.kind = XT_WAIT_POLL;
	for (int fd = 0; fd < (int)length; fd++) {
		if (bits[fd / 8] >> fd % 8 & 1)
			count(counter, fd);
	}
}

/* After any stop, poll() goes on under another call's number, with its arguments in place. */
static long find_call(pid_t pid, pid_t tid, const char *line)
{
	long call = *line ? strtol(line, NULL, 10) : -1;
	char function[XT_PROC_LINE_BYTES] = "";

	if (call != SYS_restart_syscall)
		return call;
	xt_proc_read(xt_proc_path("%d/task/%d/wchan", pid, tid), function, sizeof(function));
	return strstr(function, "poll") ? SYS_poll : call;
}

struct xt_syscall_wait xt_wait_of_thread(pid_t pid, pid_t tid, const struct xt_listeners *listeners)
{
	struct counter counter = { pid, listeners, { XT_WAIT_OTHER } };
	char line[XT_PROC_LINE_BYTES] = "";

	xt_proc_read(xt_proc_path("%d/task/%d/syscall", pid, tid), line, sizeof(line));
	if (strncmp(line, "running", strlen("running")) == 0)
		return (struct xt_syscall_wait){ XT_WAIT_RUNNING };

	uint64_t first = read_column(line, 1, 16);
	uint64_t second = read_column(line, 2, 16);
	switch (find_call(pid, tid, line)) {
	case SYS_epoll_wait:
	case SYS_epoll_pwait:
	case SYS_epoll_pwait2:
		return xt_wait_of_epoll(pid, (int)first, listeners);
	case SYS_poll:
	case SYS_ppoll:
		count_polled(&counter, first, second);
		break;
	case SYS_select:
	case SYS_pselect6:
		count_selected(&counter, second, first);
		break;
	case SYS_accept:
	case SYS_accept4:
	case SYS_read:
	case SYS_readv:
	case SYS_recvfrom:
	case SYS_recvmsg:
		counter.wait.kind = XT_WAIT_ONE;
		count(&counter, (int)first);
		break;
	default:
		break;
	}
	return counter.wait;
}
