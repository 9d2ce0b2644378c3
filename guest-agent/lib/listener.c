#include "guest-agent/lib/listener.h"

#include <dirent.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
	MOST_LINKS = 128,
	MOST_KNOCKS = 64,
	GRACE_POLL_MS = 100,
	GRACE_POLLS = 20,
	UNSHARE_AND_CLOSE = 1 << 1, /* CLOSE_RANGE_UNSHARE, which older headers lack */
};

struct listener {
	struct xt_library *library;
	int door;
	int knocks[MOST_KNOCKS];
	size_t knock_count;
	size_t link_count;
};

static bool take_own_files(void)
{
#ifdef SYS_close_range
	if (syscall(SYS_close_range, 0, ~0U, UNSHARE_AND_CLOSE) == 0)
		return true;
#endif
	DIR *folder = unshare(CLONE_FILES) ? NULL : opendir("/proc/thread-self/fd");

	if (!folder)
		return false;
	for (const struct dirent *entry; (entry = readdir(folder));) {
		int fd = (int)strtol(entry->d_name, NULL, 10);

		if (*entry->d_name != '.' && fd != dirfd(folder))
			close(fd);
	}
	closedir(folder);
	return true;
}

/* Another user cannot take the name first, since it has the time in it. */
static int open_door(struct xt_library *library)
{
	int door = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	library->door = (struct sockaddr_un){ AF_UNIX };
	library->door_len = offsetof(struct sockaddr_un, sun_path) + 1 +
			    snprintf(library->door.sun_path + 1, sizeof(library->door.sun_path) - 1,
				     XT_DOOR_PREFIX "%d.%lx", getpid(), (long)now.tv_nsec);
	if (door >= 0 && (bind(door, (const struct sockaddr *)&library->door, library->door_len) ||
			  listen(door, MOST_KNOCKS))) {
		close(door);
		return -1;
	}
	return door;
}

static void add_link(struct listener *listener, const struct sockaddr_un *address)
{
	struct xt_link **place = &listener->library->links;

	for (; *place; place = &(*place)->next) {
		if (strcmp((*place)->address.sun_path, address->sun_path) == 0)
			return;
	}
	if (listener->link_count < MOST_LINKS)
		*place = xt_link_open(address);
	if (*place && listener->library->is_forking)
		(*place)->troubles = XT_OFFER_IS_FORKING;
	listener->link_count += *place != NULL;
}

static void look_through(struct listener *listener, const char *path, size_t len)
{
	struct sockaddr_un address = { AF_UNIX };

	if (len + 2 >= sizeof(address.sun_path))
		return;
	memcpy(address.sun_path, path, len);

	DIR *folder = opendir(address.sun_path);
	if (!folder)
		return;
	for (const struct dirent *entry; (entry = readdir(folder));) {
		if (*entry->d_name == '.' ||
		    len + strlen(entry->d_name) + 2 > sizeof(address.sun_path))
			continue;
		stpcpy(stpcpy(address.sun_path + len, "/"), entry->d_name);
		add_link(listener, &address);
	}
	closedir(folder);
}

static void look_for_sessions(struct listener *listener)
{
	look_through(listener, XT_PROGRAM_SOCKETS, strlen(XT_PROGRAM_SOCKETS));
	for (const char *path = listener->library->folders ?: ""; *path; path += *path == ':') {
		size_t len = strcspn(path, ":");

		look_through(listener, path, len);
		path += len;
	}
}

static void hang_up_knocks(struct listener *listener)
{
	while (listener->knock_count)
		close(listener->knocks[--listener->knock_count]);
}

static void answer_door(struct listener *listener)
{
	int knock = accept4(listener->door, NULL, NULL, SOCK_CLOEXEC);

	if (listener->knock_count == MOST_KNOCKS)
		hang_up_knocks(listener);
	if (knock >= 0)
		listener->knocks[listener->knock_count++] = knock;
	look_for_sessions(listener);
}

static void step_links(struct listener *listener)
{
	struct xt_library *library = listener->library;
	bool is_settled = true;

	for (struct xt_link **place = &library->links, *link; (link = *place);) {
		if (!library->must_end && xt_link_step(link, library->providers)) {
			is_settled &= !link->is_offering || link->troubles & XT_OFFER_WENT_ON;
			place = &link->next;
			continue;
		}
		*place = link->next;
		listener->link_count--;
		close(link->socket);
		xt_link_retire(link, library->providers);
	}
	if (!is_settled)
		return;
	hang_up_knocks(listener);
	library->settled_serial = library->last_serial;
	pthread_cond_broadcast(&library->has_settled);
}

static void serve(struct listener *listener)
{
	struct xt_library *library = listener->library;
	struct pollfd polls[1 + MOST_LINKS];
	unsigned int idle_polls = 0;

	look_for_sessions(listener);
	for (;;) {
		size_t count = 0;

		step_links(listener);

		bool awaits_grace = xt_grace_advance() && idle_polls < GRACE_POLLS;
		if (library->must_end)
			return;
		polls[count++] = (struct pollfd){ listener->door, POLLIN, 0 };
		for (const struct xt_link *link = library->links; link; link = link->next)
			polls[count++] = (struct pollfd){ link->socket, POLLIN, 0 };
		pthread_mutex_unlock(&library->lock);

		int ready = poll(polls, count, awaits_grace ? GRACE_POLL_MS : -1);
		pthread_mutex_lock(&library->lock);
		idle_polls = ready ? 0 : idle_polls + 1;
		if (ready > 0 && polls[0].revents)
			answer_door(listener);
	}
}

/* Its descriptors go with it. */
static void *listen_for_sessions(void *argument)
{
	struct listener listener = { argument, .door = -1 };
	struct xt_library *library = listener.library;

	prctl(PR_SET_NAME, "xentrail");
	pthread_mutex_lock(&library->lock);
	if (take_own_files())
		listener.door = open_door(library);
	if (listener.door >= 0)
		serve(&listener);
	library->is_listening = false;
	pthread_cond_broadcast(&library->has_settled);
	pthread_mutex_unlock(&library->lock);
	return NULL;
}

void xt_listener_start(struct xt_library *library)
{
	pthread_condattr_t attributes;
	sigset_t all;
	sigset_t before;

	pthread_condattr_init(&attributes);
	pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
	pthread_cond_init(&library->has_settled, &attributes);
	pthread_condattr_destroy(&attributes);
	library->settled_serial = 0;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	library->has_thread =
		pthread_create(&library->thread, NULL, listen_for_sessions, library) == 0;
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	library->is_listening = library->has_thread;
}

/* We have none of the listener's descriptors, so we wake it as a session does. */
static void knock(const struct xt_library *library)
{
	int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (fd < 0)
		return;
	(void)!connect(fd, (const struct sockaddr *)&library->door, library->door_len);
	close(fd);
}

void xt_listener_await(struct xt_library *library)
{
	uint64_t serial = library->last_serial;
	struct timespec deadline;

	if (library->settled_serial && !library->links)
		return;
	if (library->links)
		knock(library);
	clock_gettime(CLOCK_MONOTONIC, &deadline);
	deadline.tv_sec += XT_PROGRAM_PATIENCE_S;
	while (library->is_listening && library->settled_serial < serial) {
		if (pthread_cond_timedwait(&library->has_settled, &library->lock, &deadline) == 0)
			continue;
		for (struct xt_link *link = library->links; link; link = link->next)
			link->troubles |= link->is_offering ? XT_OFFER_WENT_ON : 0;
		return;
	}
}

void xt_listener_end(struct xt_library *library)
{
	struct timespec deadline;

	pthread_mutex_lock(&library->lock);
	library->must_end = true;
	if (library->is_listening)
		knock(library);
	pthread_mutex_unlock(&library->lock);
	clock_gettime(CLOCK_REALTIME, &deadline);
	deadline.tv_sec += XT_PROGRAM_PATIENCE_S;
	if (library->has_thread)
		pthread_timedjoin_np(library->thread, NULL, &deadline);
}
