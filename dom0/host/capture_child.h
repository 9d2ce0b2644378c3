/*
 * The child process that runs the hypervisor's capture for a whole-host session
 *
 * A capture wants a process's signals, and a main thread that nothing can block. The parent's waits
 * for xenstore and for disks. If the parent is killed, the child still ends its capture well.
 */
#pragma once

#include <sys/types.h>

#include "dom0/session/options.h"
#include "dom0/xen/log.h"

/* A zeroed one has no child. */
struct xt_capture_child {
	pid_t pid; /* 0 once it has ended */
	int socket;
	bool is_recording;
	bool has_failed; /* it has logged why */
	char progress[256];
	/* The folders of crashes that still lack their nodes, each ending in a NUL. */
	struct xt_buffer crashes;
};

/* Before any thread is started. It does nothing until it is told to start. */
int xt_capture_child_fork(struct xt_capture_child *child, const struct xt_session_options *options,
			  struct xt_log *log, struct xt_error *err);
void xt_capture_child_start(struct xt_capture_child *child);

/* Instead of starting it. */
void xt_capture_child_dismiss(struct xt_capture_child *child);

/* Readable when there is something to receive; -1 if there is no child. */
static inline int xt_capture_child_fd(const struct xt_capture_child *child)
{
	return child->pid ? child->socket : -1;
}

void xt_capture_child_receive(struct xt_capture_child *child, struct xt_log *log);

/* Ask it to end; it has once @pid is 0. With @is_urgent it gives up on a stalled output. */
void xt_capture_child_stop(struct xt_capture_child *child, bool is_urgent);
