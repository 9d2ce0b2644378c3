/* The program that `xentrail-agent run` starts. It inherits the signals and limits that we did. */
#pragma once

#include <sys/resource.h>

#include "formats/base/signals.h"

struct xt_child_process {
	pid_t pid;  /* or 0 */
	int status; /* as a shell gives it; -1 until it has ended, or failed to start */
	int signals;
	sigset_t mask;
	bool ignores_sigchld;
	struct rlimit files;
};

/* Call it before our signals or limits change. */
int xt_child_prepare(struct xt_child_process *child, struct xt_error *err);

int xt_child_start(struct xt_child_process *child, char *const *command, struct xt_error *err);

/* Call it when @signals is readable. It forwards those that the terminal did not send to both. */
bool xt_child_has_ended(struct xt_child_process *child);
