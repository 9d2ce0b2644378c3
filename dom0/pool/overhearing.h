/* What a child prints, a line at a time and without waiting. */
#pragma once

#include "formats/base/buffer.h"

struct xt_overhearing {
	int fd;
	void (*hear)(void *context, const char *line);
	void *context;
	struct xt_buffer begun;
};

/* Make its pipe. Returns the end for the child, or -1. */
int xt_overhearing_open(struct xt_overhearing *overhearing);
/* Read once. Returns whether anything came. */
bool xt_overhearing_work(struct xt_overhearing *overhearing);
/* It first hears what is waiting. */
void xt_overhearing_close(struct xt_overhearing *overhearing);
