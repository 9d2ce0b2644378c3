#include "guest-agent/programs/reception.h"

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

#define SOCKET_PREFIX "session-"
#define SOCKET_TYPE (SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC)

enum {
	MOST_DOORS = 64 * 1024,
};

struct doors {
	struct sockaddr_un *list;
	size_t count;
};

int xt_reception_open(struct xt_reception *reception, const char *folder, struct xt_error *err)
{
	char *path = reception->address.sun_path;
	size_t room = sizeof(reception->address.sun_path);

	reception->address.sun_family = AF_UNIX;
	/* A program knows a socket by its name, so no name is used twice. */
	if ((size_t)snprintf(path, room, "%s/" SOCKET_PREFIX "%d-%jx", folder, getpid(),
			     (uintmax_t)xt_monotonic_ns()) >= room)
		return XT_FAIL(err, ENAMETOOLONG, "no-socket",
			       "%.200s is too long a path for a socket; use a shorter folder",
			       folder);
	if (mkdir(folder, 0755) == 0)
		chmod(folder, 0755);
	reception->socket = socket(AF_UNIX, SOCKET_TYPE, 0);
	if (reception->socket >= 0 &&
	    bind(reception->socket, (const struct sockaddr *)&reception->address,
		 sizeof(reception->address)) == 0 &&
	    chmod(path, 0666) == 0 && listen(reception->socket, SOMAXCONN) == 0)
		return 0;

	int result =
		XT_FAIL_ERRNO(err, "no-socket", "cannot listen for programs in %.200s", folder);
	xt_reception_close(reception);
	return result;
}

void xt_reception_close(struct xt_reception *reception)
{
	if (reception->socket >= 0)
		unlink(reception->address.sun_path);
	xt_close(&reception->socket);
}

void xt_reception_sweep(const char *folder, pid_t pid)
{
	DIR *entries = opendir(folder);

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

static void list_doors(struct doors *doors)
{
	FILE *table = fopen("/proc/net/unix", "re");
	char line[512];

	if (!table)
		return;
	while (doors->count < MOST_DOORS && fgets(line, sizeof(line), table)) {
		const char *name = strstr(line, " @" XT_DOOR_PREFIX);
		struct sockaddr_un *door =
			name ? xt_array_grow(&doors->list, doors->count, sizeof(*door)) : NULL;

		if (!door)
			continue;
		name += strlen(" @");
		door->sun_family = AF_UNIX;
		memcpy(door->sun_path + 1, name,
		       xt_min(strcspn(name, "\n"), sizeof(door->sun_path) - 2));
		doors->count++;
	}
	fclose(table);
}

static int compare_doors(const void *first, const void *second)
{
	return memcmp(first, second, sizeof(struct sockaddr_un));
}

static struct xt_knock knock(const struct sockaddr_un *door)
{
	socklen_t len = offsetof(struct sockaddr_un, sun_path) + 1 + strlen(door->sun_path + 1);
	int fd = socket(AF_UNIX, SOCKET_TYPE, 0);
	struct ucred peer = { 0 };

	if (fd >= 0 &&
	    (connect(fd, (const struct sockaddr *)door, len) ||
	     getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) })))
		xt_close(&fd);
	return (struct xt_knock){ fd, peer.pid };
}

size_t xt_knock_on_doors(struct xt_knock **knocks, size_t most)
{
	struct doors doors = { 0 };
	size_t count = 0;

	/* The kernel's list can skip a socket while others close. */
	list_doors(&doors);
	list_doors(&doors);
	*knocks = calloc(doors.count + 1, sizeof(**knocks));
	if (doors.count)
		qsort(doors.list, doors.count, sizeof(*doors.list), compare_doors);
	for (size_t i = 0; *knocks && i < doors.count; i++) {
		if (i && compare_doors(&doors.list[i - 1], &doors.list[i]) == 0)
			continue;
		(*knocks)[count] = knock(&doors.list[i]);
		/* Beyond so many they are still woken, but not waited for. */
		if (count == most)
			xt_close(&(*knocks)[count].socket);
		count += (*knocks)[count].socket >= 0;
	}
	free(doors.list);
	return count;
}
