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
	MAX_CONNS = 128,
	MAX_NOTIFICATIONS = 64,
	RCU_POLL_MS = 100,
	RCU_POLLS = 20,
	UNSHARE_AND_CLOSE = 1 << 1, /* CLOSE_RANGE_UNSHARE, which older headers lack */
};

struct listener {
	struct xt_library *library;
	int notify_socket;
	int notifications[MAX_NOTIFICATIONS];
	size_t notify_count;
	size_t conn_count;
};

static bool take_own_files(void)
{
#ifdef SYS_close_range
	if (syscall(SYS_close_range, 0, ~0U, UNSHARE_AND_CLOSE) == 0)
		return true;
#endif
	DIR *dir = unshare(CLONE_FILES) ? NULL : opendir("/proc/thread-self/fd");

	if (!dir)
		return false;
	for (const struct dirent *entry; (entry = readdir(dir));) {
		int fd = (int)strtol(entry->d_name, NULL, 10);

		if (*entry->d_name != '.' && fd != dirfd(dir))
			close(fd);
	}
	closedir(dir);
	return true;
}

/* Another user cannot take the name first, since it has the time in it. */
static int open_notify_socket(struct xt_library *library)
{
	int notify_socket = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	library->notify_socket = (struct sockaddr_un){ AF_UNIX };
	library->notify_socket_len =
		offsetof(struct sockaddr_un, sun_path) + 1 +
		snprintf(library->notify_socket.sun_path + 1,
			 sizeof(library->notify_socket.sun_path) - 1,
			 XT_NOTIFY_SOCKET_PREFIX "%d.%lx", getpid(), (long)now.tv_nsec);
	if (notify_socket >= 0 &&
	    (bind(notify_socket, (const struct sockaddr *)&library->notify_socket,
		  library->notify_socket_len) ||
	     listen(notify_socket, MAX_NOTIFICATIONS))) {
		close(notify_socket);
		return -1;
	}
	return notify_socket;
}

static void add_conn(struct listener *listener, const struct sockaddr_un *address)
{
	struct xt_session_conn **link = &listener->library->conns;

	for (; *link; link = &(*link)->next) {
		if (strcmp((*link)->address.sun_path, address->sun_path) == 0)
			return;
	}
	if (listener->conn_count < MAX_CONNS)
		*link = xt_session_conn_open(address);
	if (*link && listener->library->is_forking)
		(*link)->offer_flags = XT_OFFER_IS_FORKING;
	listener->conn_count += *link != NULL;
}

static void scan_dir(struct listener *listener, const char *path, size_t len)
{
	struct sockaddr_un address = { AF_UNIX };

	if (len + 2 >= sizeof(address.sun_path))
		return;
	memcpy(address.sun_path, path, len);

	DIR *dir = opendir(address.sun_path);
	if (!dir)
		return;
	for (const struct dirent *entry; (entry = readdir(dir));) {
		if (*entry->d_name == '.' ||
		    len + strlen(entry->d_name) + 2 > sizeof(address.sun_path))
			continue;
		stpcpy(stpcpy(address.sun_path + len, "/"), entry->d_name);
		add_conn(listener, &address);
	}
	closedir(dir);
}

static void look_for_sessions(struct listener *listener)
{
	scan_dir(listener, XT_PROGRAM_SOCKETS, strlen(XT_PROGRAM_SOCKETS));
	for (const char *path = listener->library->dirs ?: ""; *path; path += *path == ':') {
		size_t len = strcspn(path, ":");

		scan_dir(listener, path, len);
		path += len;
	}
}

static void hang_up_notifications(struct listener *listener)
{
	while (listener->notify_count)
		close(listener->notifications[--listener->notify_count]);
}

static void answer_notify_socket(struct listener *listener)
{
	int notify = accept4(listener->notify_socket, NULL, NULL, SOCK_CLOEXEC);

	if (listener->notify_count == MAX_NOTIFICATIONS)
		hang_up_notifications(listener);
	if (notify >= 0)
		listener->notifications[listener->notify_count++] = notify;
	look_for_sessions(listener);
}

static void step_conns(struct listener *listener)
{
	struct xt_library *library = listener->library;
	bool is_settled = true;

	for (struct xt_session_conn **link = &library->conns, *conn; (conn = *link);) {
		if (!library->must_end && xt_session_conn_step(conn, library->providers)) {
			is_settled &= !conn->is_offering || conn->offer_flags & XT_OFFER_WENT_ON;
			link = &conn->next;
			continue;
		}
		*link = conn->next;
		listener->conn_count--;
		close(conn->socket);
		xt_session_conn_retire(conn, library->providers);
	}
	if (!is_settled)
		return;
	hang_up_notifications(listener);
	library->settled_serial = library->last_serial;
	pthread_cond_broadcast(&library->has_settled);
}

static void serve(struct listener *listener)
{
	struct xt_library *library = listener->library;
	struct pollfd polls[1 + MAX_CONNS];
	unsigned int idle_polls = 0;

	look_for_sessions(listener);
	for (;;) {
		size_t count = 0;

		step_conns(listener);

		bool awaits_rcu = xt_rcu_advance() && idle_polls < RCU_POLLS;
		if (library->must_end)
			return;
		polls[count++] = (struct pollfd){ listener->notify_socket, POLLIN, 0 };
		for (const struct xt_session_conn *conn = library->conns; conn; conn = conn->next)
			polls[count++] = (struct pollfd){ conn->socket, POLLIN, 0 };
		pthread_mutex_unlock(&library->lock);

		int ready = poll(polls, count, awaits_rcu ? RCU_POLL_MS : -1);
		pthread_mutex_lock(&library->lock);
		idle_polls = ready ? 0 : idle_polls + 1;
		if (ready > 0 && polls[0].revents)
			answer_notify_socket(listener);
	}
}

/* The thread's descriptors are closed when it ends. */
static void *listen_for_sessions(void *argument)
{
	struct listener listener = { argument, .notify_socket = -1 };
	struct xt_library *library = listener.library;

	prctl(PR_SET_NAME, "xentrail");
	pthread_mutex_lock(&library->lock);
	if (take_own_files())
		listener.notify_socket = open_notify_socket(library);
	if (listener.notify_socket >= 0)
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
static void notify(const struct xt_library *library)
{
	int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (fd < 0)
		return;
	(void)!connect(fd, (const struct sockaddr *)&library->notify_socket,
		       library->notify_socket_len);
	close(fd);
}

void xt_listener_await(struct xt_library *library)
{
	uint64_t serial = library->last_serial;
	struct timespec deadline;

	if (library->settled_serial && !library->conns)
		return;
	if (library->conns)
		notify(library);
	clock_gettime(CLOCK_MONOTONIC, &deadline);
	deadline.tv_sec += XT_PROGRAM_TIMEOUT_S;
	while (library->is_listening && library->settled_serial < serial) {
		if (pthread_cond_timedwait(&library->has_settled, &library->lock, &deadline) == 0)
			continue;
		for (struct xt_session_conn *conn = library->conns; conn; conn = conn->next)
			conn->offer_flags |= conn->is_offering ? XT_OFFER_WENT_ON : 0;
		return;
	}
}

void xt_listener_end(struct xt_library *library)
{
	struct timespec deadline;

	pthread_mutex_lock(&library->lock);
	library->must_end = true;
	if (library->is_listening)
		notify(library);
	pthread_mutex_unlock(&library->lock);
	clock_gettime(CLOCK_REALTIME, &deadline);
	deadline.tv_sec += XT_PROGRAM_TIMEOUT_S;
	if (library->has_thread)
		pthread_timedjoin_np(library->thread, NULL, &deadline);
}
