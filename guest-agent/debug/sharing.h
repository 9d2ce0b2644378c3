/*
 * Whether halting a thread would stall other clients, as it does in an event loop
 *
 * No one test is certain, so there are three:
 *
 *   before arming   a thread waits for many clients at once, and none waits for one alone
 *   at a hit        this is the thread that was seen waiting for clients in an event loop
 *   during a halt   connections or events go on waiting, whatever the cause: a busy loop that was
 *                   never seen to wait, a server that takes one client at a time, or a lock
 */
#pragma once

#include "formats/base/error.h"
#include "guest-agent/debug/waits.h"

struct xt_thread_wait {
	pid_t tid;
	struct xt_syscall_wait wait;
};

/* A process as it was when the breakpoint was set. */
struct xt_sharing {
	pid_t pid;
	struct xt_thread_wait *threads;
	size_t thread_count;
	struct xt_listeners listeners; /* its own */
	int *epoll_fds;
	size_t epoll_count;
};

/* Release it in any case. */
int xt_sharing_scan(struct xt_sharing *sharing, pid_t pid, struct xt_error *err);
void xt_sharing_release(struct xt_sharing *sharing);

/* A thread that evidently serves many clients; or 0. */
pid_t xt_sharing_find_event_loop(const struct xt_sharing *sharing);
bool xt_sharing_has_dedicated_thread(const struct xt_sharing *sharing);

/* For a thread that has hit the breakpoint. With @has_siblings, other processes may serve too. */
bool xt_sharing_is_shared(const struct xt_sharing *sharing, pid_t tid, bool has_siblings);

/* Whether connections or events are waiting for the process at this moment. */
bool xt_sharing_has_backlog(const struct xt_sharing *sharing);
