/* The process that holds a guest's breakpoints. guest-agent/debug has it. */
#pragma once

#include "guest-agent/agent/config.h"

/* Serve the sockets that come through @notify_socket. It returns once it has had some, and all have
 * gone. */
void xt_holder_run(const struct xt_config *config, int notify_socket);
