/*
 * Jobs: one request to the daemon, from its connection to the end of its session
 *
 * The session is `xentrail record`, as our child. What it says goes to the client until it is
 * recording, and always to our log. If we die, the kernel sends it SIGTERM, so it ends well.
 */
#pragma once

#include <poll.h>
#include <sys/types.h>

#include "dom0/xen/log.h"

enum {
	XT_JOB_FDS = 3,
};

/* It takes over @client. NULL means no memory. */
struct xt_job *xt_job_create(int client, struct xt_log *log);

/* A job is over once it has neither a client nor a session. */
bool xt_job_destroy_if_over(struct xt_job *job);

void xt_job_watch(const struct xt_job *job, struct pollfd fds[XT_JOB_FDS]);
void xt_job_serve(struct xt_job *job, const struct pollfd polled[XT_JOB_FDS]);

/* Tell the client, if it is still there, and hang up. */
void xt_job_refuse(struct xt_job *job, const struct xt_error *err);

/* As xt_ask_to_stop(), if it has a session. */
void xt_job_stop(struct xt_job *job, bool is_urgent);

/* @pid has been reaped with @wait_status. Returns whether that was this job's session. */
bool xt_job_end(struct xt_job *job, pid_t pid, int wait_status);
