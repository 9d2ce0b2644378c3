#include "guest-agent/debug/sharing.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "formats/base/buffer.h"
#include "formats/base/clock.h"
#include "formats/base/io.h"
#include "guest-agent/debug/tracee.h"

enum {
	SAMPLES = 10,
	SAMPLE_MS = 5,
};

static bool scan_descriptors(struct xt_sharing *sharing, const struct xt_listeners *all)
{
	struct xt_listeners *own = &sharing->listeners;
	DIR *fds = opendir(xt_proc_path("%d/fd", sharing->pid).text);
	bool has_space = true;

	for (int fd; (fd = xt_proc_next_number(fds)) >= 0;) {
		struct xt_descriptor descriptor = xt_descriptor_read(sharing->pid, fd);
		const struct xt_listening_socket *listener =
			xt_listeners_find(all, descriptor.socket);

		if (listener)
			has_space &= XT_APPEND(own->list, own->count, *listener);
		else if (descriptor.is_epoll)
			has_space &= XT_APPEND(sharing->epoll_fds, sharing->epoll_count, fd);
	}
	return has_space;
}

static bool list_threads(struct xt_sharing *sharing)
{
	DIR *tids = opendir(xt_proc_path("%d/task", sharing->pid).text);
	bool has_space = true;

	for (pid_t tid; (tid = xt_proc_next_number(tids)) >= 0;)
		has_space &= XT_APPEND(sharing->threads, sharing->thread_count,
				       (struct xt_thread_wait){ tid });
	return has_space;
}

/* Returns whether any is still running. */
static bool sample_running(struct xt_sharing *sharing)
{
	bool has_running = false;

	XT_EACH (thread, sharing->threads, sharing->thread_count) {
		if (thread->wait.kind == XT_WAIT_RUNNING)
			thread->wait =
				xt_wait_of_thread(sharing->pid, thread->tid, &sharing->listeners);
		has_running |= thread->wait.kind == XT_WAIT_RUNNING;
	}
	return has_running;
}

int xt_sharing_scan(struct xt_sharing *sharing, pid_t pid, struct xt_error *err)
{
	struct xt_listeners all = xt_listeners_read(pid, false);

	*sharing = (struct xt_sharing){ pid };

	bool has_space = scan_descriptors(sharing, &all) && list_threads(sharing);
	free(all.list);
	for (int i = 1; sample_running(sharing) && i < SAMPLES; i++)
		xt_sleep_ns(SAMPLE_MS * XT_NS_PER_MS);
	return has_space ? 0 : XT_FAIL_MEMORY(err);
}

void xt_sharing_release(struct xt_sharing *sharing)
{
	free(sharing->threads);
	free(sharing->listeners.list);
	free(sharing->epoll_fds);
	*sharing = (struct xt_sharing){ 0 };
}

/* If another thread waits on the same epoll set, it serves the clients meanwhile. */
static bool has_other_waiter(const struct xt_sharing *sharing, const struct xt_syscall_wait *wait)
{
	for (size_t i = 0; wait->kind == XT_WAIT_EPOLL && i < sharing->thread_count; i++) {
		const struct xt_syscall_wait *other = &sharing->threads[i].wait;

		if (other != wait && other->kind == XT_WAIT_EPOLL &&
		    other->epoll_fd == wait->epoll_fd)
			return true;
	}
	return false;
}

/* A thread that waits for a listener alone may hand each client to another, if there is one. */
static bool waits_for_many(const struct xt_sharing *sharing, const struct xt_syscall_wait *wait)
{
	bool is_only_thread = wait->kind == XT_WAIT_EPOLL && sharing->thread_count == 1;

	return wait->connections == XT_MANY_CONNECTIONS ||
	       (wait->listeners && (wait->connections || is_only_thread));
}

/* An event loop that is handed its clients also waits for the descriptor by which it is woken. */
static bool waits_for_one(const struct xt_sharing *sharing, const struct xt_syscall_wait *wait)
{
	if (wait->kind == XT_WAIT_ONE)
		return wait->listeners || wait->connections;
	return wait->connections && !wait->listeners && !waits_for_many(sharing, wait) &&
	       (wait->kind == XT_WAIT_POLL || !sharing->listeners.count || !wait->others);
}

pid_t xt_sharing_find_event_loop(const struct xt_sharing *sharing)
{
	XT_EACH (thread, sharing->threads, sharing->thread_count) {
		if (waits_for_many(sharing, &thread->wait) &&
		    !has_other_waiter(sharing, &thread->wait))
			return thread->tid;
	}
	return 0;
}

bool xt_sharing_has_dedicated_thread(const struct xt_sharing *sharing)
{
	for (size_t i = 0; i < sharing->thread_count; i++) {
		if (waits_for_one(sharing, &sharing->threads[i].wait))
			return true;
	}
	return false;
}

bool xt_sharing_is_shared(const struct xt_sharing *sharing, pid_t tid, bool has_siblings)
{
	for (size_t i = 0; i < sharing->thread_count; i++) {
		const struct xt_syscall_wait *wait = &sharing->threads[i].wait;

		if (sharing->threads[i].tid != tid)
			continue;
		if (waits_for_one(sharing, wait) || has_other_waiter(sharing, wait))
			return false;
		return waits_for_many(sharing, wait) || (wait->listeners && !has_siblings) ||
		       (wait->kind == XT_WAIT_EPOLL && sharing->listeners.count);
	}
	return false;
}

/* An epoll set is readable while it has events that nobody has taken. Looking takes none. */
static bool has_events_of_clients(const struct xt_sharing *sharing, int process, int fd)
{
	struct pollfd copy = { -1, POLLIN };

	if (xt_descriptor_read(sharing->pid, fd).is_epoll)
		copy.fd = (int)syscall(SYS_pidfd_getfd, process, fd, 0);

	bool has_events = poll(&copy, 1, 0) > 0;
	xt_close(&copy.fd);
	if (!has_events)
		return false;

	struct xt_syscall_wait wait = xt_wait_of_epoll(sharing->pid, fd, &sharing->listeners);
	return wait.listeners || wait.connections > (sharing->listeners.count ? 1 : 2);
}

bool xt_sharing_has_backlog(const struct xt_sharing *sharing)
{
	struct xt_listeners now = xt_listeners_read(sharing->pid, true);
	int process = (int)syscall(SYS_pidfd_open, sharing->pid, 0);
	bool has_backlog = false;

	for (size_t i = 0; i < now.count; i++)
		has_backlog |= now.list[i].has_backlog &&
			       xt_listeners_find(&sharing->listeners, now.list[i].inode);
	for (size_t i = 0; i < sharing->epoll_count && !has_backlog; i++)
		has_backlog = has_events_of_clients(sharing, process, sharing->epoll_fds[i]);
	xt_close(&process);
	free(now.list);
	return has_backlog;
}
