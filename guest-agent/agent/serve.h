/* Serving one run, which is the whole life of a process. */
#pragma once

#include "formats/wire/channel.h"
#include "guest-agent/agent/config.h"

struct xt_serving {
	const struct xt_config *config;
	struct xt_transport transport; /* taken over */
	int signals;		       /* readable when the agent ends */
	int handoff;		       /* to the debug server */
	/* Optional, and called periodically: a destroyed domain does not close its channel. */
	bool (*is_home_gone)(const struct xt_transport *transport);
};

/* When it returns, the probes are gone. A channel that merely closed is no error. */
int xt_serve(const struct xt_serving *serving, struct xt_error *err);

/* A run that serves a breakpoint or a debugger only relays between home and the debug server. */
int xt_relay(const struct xt_serving *serving, struct xt_channel *home,
	     const struct xt_wire_message *first, struct xt_error *err);

/* In the debug server. Returns a socket, -EPIPE if no more can come, or another error. */
int xt_relay_receive_socket(int handoff);
