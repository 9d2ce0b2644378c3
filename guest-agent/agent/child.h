/* The child: the process that `xentrail-agent run` starts. It gets our signals and limits as we
 * did. */
#pragma once

#include <signal.h>
#include <sys/resource.h>

#include "formats/base/error.h"

struct xt_child_process {
	pid_t pid;  /* or 0 */
	int status; /* as a shell gives it; -1 until it has ended, or failed to start */
	int signals;
	sigset_t mask;
	sigset_t ignored;
	struct rlimit files;
};

/* Before anything else is changed. */
void xt_child_prepare(struct xt_child_process *child);

/* It is told to look for sessions in @sockets too. */
int xt_child_start(struct xt_child_process *child, char *const *command, const char *sockets,
		   struct xt_error *err);

/* When @signals is readable. It passes on those that the terminal has not sent to both of us. */
bool xt_child_has_ended(struct xt_child_process *child);
