/* The listener: a run's socket for programs, and its notifications on their notification sockets.
 * See protocol.h. */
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

struct xt_notify {
	int socket; /* it is hung up once the program has all its answers */
	pid_t pid;
};

/* On every notification socket, up to @most. Returns how many; the caller closes them, and frees
 * the array. */
size_t xt_notify_on_notify_sockets(struct xt_notify **notifications, size_t most);
