/*
 * When the viewer stops: at a signal, or when its connection is gone
 *
 * ssh gives a command no terminal, and then sends it no signal as the connection ends. It only
 * closes the command's pipes. A viewer that stayed would go on serving, perhaps as root.
 */
#pragma once

#include "formats/base/error.h"

struct xt_view_stop {
	int fd; /* it becomes readable when it is time */
	int signals;
};

/* Close it whatever this returns. */
int xt_view_stop_open(struct xt_view_stop *stop, struct xt_error *err);
void xt_view_stop_close(struct xt_view_stop *stop);
