/* The viewer's listening socket. */
#pragma once

#include "dom0/view/guard.h"

struct xt_view_listener {
	int socket;
	struct xt_address address;
	uint16_t port;
	bool is_loopback;
};

/* @text is "PORT", "ADDRESS" or "ADDRESS:PORT". With no port, any that is free is taken. */
int xt_view_listen(struct xt_view_listener *listener, const char *text, struct xt_error *err);
