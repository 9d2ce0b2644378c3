/* A run's socket for programs, and the waking of those that already run. See lib/protocol.h. */
#pragma once

#include <sys/types.h>
#include <sys/un.h>

#include "guest-agent/agent/config.h"

/* Start it as XT_NO_LISTENER. */
struct xt_app_listener {
	int socket;
	struct sockaddr_un address;
};

#define XT_NO_LISTENER ((struct xt_app_listener){ -1 })

int xt_app_listener_open(struct xt_app_listener *listener, const char *dir, struct xt_error *err);
void xt_app_listener_close(struct xt_app_listener *listener);

/* Remove the sockets that the process @pid left; or with 0, those that any did. */
void xt_app_listener_clean_up(const struct xt_config *config, pid_t pid);

struct xt_notification {
	int socket; /* it is hung up once the program has all its answers */
	pid_t pid;
};

/*
 * Wake every running program. Returns how many to wait for, which is at most @max_count. The caller
 * closes their sockets, and frees the array.
 */
size_t xt_notify_programs(struct xt_notification **notifications, size_t max_count);
