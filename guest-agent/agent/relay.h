/* A run that serves a breakpoint or a debugger only passes messages between home and the holder. */
#pragma once

#include "guest-agent/agent/serve.h"

/* From @first on, until either side has gone. */
int xt_relay(const struct xt_serving *serving, struct xt_channel *home,
	     const struct xt_wire_message *first, struct xt_error *err);

/* In the holder. Returns a socket, -EPIPE if no more can come, or another error. */
int xt_relay_receive_socket(int notify_socket);
