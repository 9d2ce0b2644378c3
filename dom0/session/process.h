/* What a process that runs a session does besides: its signals, and its ready file. */
#pragma once

#include "formats/base/signals.h"

/* Block those that stop a session, SIGUSR1 and @other. Returns a signalfd for them, or -errno. */
static inline int xt_take_signals(int other, struct xt_error *err)
{
	return xt_signals_take(XT_SIGNAL(SIGQUIT) | XT_SIGNAL(SIGUSR1) | XT_SIGNAL(other), err);
}

/* Write our pid to @path, unless that is NULL. *@fd stays open until it is withdrawn. */
int xt_ready_file_write(const char *path, int *fd, struct xt_error *err);

/* A pipe gets the pid only now. That cannot fail, so its reader can have the notes first. */
void xt_ready_file_confirm(int fd);
void xt_ready_file_withdraw(const char *path, int *fd);
