#include "guest-agent/sources/programs/app_listener.h"

#include <dirent.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "formats/base/buffer.h"
#include "formats/base/clock.h"
#include "formats/base/io.h"
#include "guest-agent/lib/protocol.h"
#include "guest-agent/os/proc.h"

#define SOCKET_PREFIX "session-"
#define SOCKET_TYPE (SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC)

enum {
	MAX_NOTIFY_SOCKETS = 64 * 1024,
};

struct addresses {
	struct sockaddr_un *list;
	size_t count;
};

int xt_app_listener_open(struct xt_app_listener *listener, const char *dir, struct xt_error *err)
{
	char *path = listener->address.sun_path;
	size_t space = sizeof(listener->address.sun_path);

	listener->address.sun_family = AF_UNIX;
	/* A program knows a socket by its name, so no name is used twice. */
	if ((size_t)snprintf(path, space, "%s/" SOCKET_PREFIX "%d-%jx", dir, getpid(),
			     (uintmax_t)xt_monotonic_ns()) >= space)
		return XT_FAIL(err, ENAMETOOLONG, "no-socket",
			       "%.200s is too long a path for a socket; use a shorter folder", dir);
	if (mkdir(dir, 0755) == 0)
		chmod(dir, 0755);
	listener->socket = socket(AF_UNIX, SOCKET_TYPE, 0);
	if (listener->socket >= 0 &&
	    bind(listener->socket, (const struct sockaddr *)&listener->address,
		 sizeof(listener->address)) == 0 &&
	    chmod(path, 0666) == 0 && listen(listener->socket, SOMAXCONN) == 0)
		return 0;

	int result = XT_FAIL_ERRNO(err, "no-socket", "cannot listen for programs in %.200s", dir);
	xt_app_listener_close(listener);
	return result;
}

void xt_app_listener_close(struct xt_app_listener *listener)
{
	if (listener->socket >= 0)
		unlink(listener->address.sun_path);
	xt_close(&listener->socket);
}

void xt_app_listener_clean_up(const struct xt_config *config, pid_t pid)
{
	DIR *entries = opendir(config->sockets);

	if (!entries)
		return;
	for (const struct dirent *entry; (entry = readdir(entries));) {
		if (strncmp(entry->d_name, SOCKET_PREFIX, strlen(SOCKET_PREFIX)) != 0)
			continue;

		pid_t owner = (pid_t)strtol(entry->d_name + strlen(SOCKET_PREFIX), NULL, 10);
		if (pid ? owner == pid : kill(owner, 0) && errno == ESRCH)
			unlinkat(dirfd(entries), entry->d_name, 0);
	}
	closedir(entries);
}

static void list_notify_sockets(struct addresses *found)
{
	FILE *table = fopen("/proc/net/unix", "re");
	char line[XT_PROC_LINE_BYTES];

	while (xt_proc_next_line(table, line)) {
		const char *name = strstr(line, " @" XT_NOTIFY_SOCKET_PREFIX);
		struct sockaddr_un address = { AF_UNIX };

		if (!name || found->count == MAX_NOTIFY_SOCKETS)
			continue;
		name += strlen(" @");
		memcpy(address.sun_path + 1, name,
		       xt_min(strcspn(name, "\n"), sizeof(address.sun_path) - 2));
		(void)XT_APPEND(found->list, found->count, address);
	}
}

static int compare_notify_sockets(const void *first, const void *second)
{
	return memcmp(first, second, sizeof(struct sockaddr_un));
}

static struct xt_notification notify(const struct sockaddr_un *address)
{
	socklen_t len = offsetof(struct sockaddr_un, sun_path) + 1 + strlen(address->sun_path + 1);
	int fd = socket(AF_UNIX, SOCKET_TYPE, 0);
	struct ucred peer = { 0 };

	if (fd >= 0 &&
	    (connect(fd, (const struct sockaddr *)address, len) ||
	     getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) })))
		xt_close(&fd);
	return (struct xt_notification){ fd, peer.pid };
}

size_t xt_notify_programs(struct xt_notification **notifications, size_t max_count)
{
	struct addresses found = { 0 };
	size_t count = 0;

	/* Read the kernel's list twice, since it can skip a socket while others close. */
	list_notify_sockets(&found);
	list_notify_sockets(&found);
	*notifications = calloc(found.count + 1, sizeof(**notifications));
	found.count = xt_array_sort_unique(found.list, found.count, sizeof(*found.list),
					   compare_notify_sockets);
	for (size_t i = 0; *notifications && found.list && i < found.count; i++) {
		(*notifications)[count] = notify(&found.list[i]);
		/* Programs past the limit are woken too, but not waited for. */
		if (count == max_count)
			xt_close(&(*notifications)[count].socket);
		count += (*notifications)[count].socket >= 0;
	}
	free(found.list);
	return count;
}
