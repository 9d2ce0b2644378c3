/*
 * Jobs: one order to the daemon, from its connection to the end of its session
 *
 * The session is `xentrail record`, as our child. What it says goes to the client until it is
 * recording, and always to our log. If we die, the kernel sends it SIGTERM, so it ends well.
 */
#pragma once

#include <poll.h>
#include <sys/types.h>

#include "dom0/xen/log.h"
#include "formats/base/buffer.h"

enum xt_job_fd {
	XT_JOB_CLIENT,	 /* until it has its answer */
	XT_JOB_MESSAGES, /* the session's stderr */
	XT_JOB_READY,	 /* its --ready-file */
	XT_JOB_FDS,
};

/* Once it has neither a client nor a session, it holds nothing. */
struct xt_job {
	struct xt_log *log;
	int fds[XT_JOB_FDS]; /* each may be -1 */
	pid_t pid;	     /* 0 before the order */
	bool is_running;     /* not reaped yet, so the pid is still its own */
	struct xt_buffer unfinished_line;
};

/* It takes over @client. */
struct xt_job xt_job_begin(int client, struct xt_log *log);

static inline bool xt_job_is_over(const struct xt_job *job)
{
	return job->fds[XT_JOB_CLIENT] < 0 && !job->is_running;
}

/* @polled has the job's descriptors, in their order. */
void xt_job_serve(struct xt_job *job, const struct pollfd polled[XT_JOB_FDS]);

/* Tell the client, if it is still there, and hang up. */
void xt_job_refuse(struct xt_job *job, const struct xt_error *err);

/* Ask the session to finish. Asking again does no harm. */
void xt_job_stop(struct xt_job *job);

/* The session has been reaped with @wait_status. Returns whether it ended well. */
bool xt_job_end(struct xt_job *job, int wait_status);
