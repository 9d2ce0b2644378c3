/* What every event says of its thread, whether the kernel or a program made it. */
#pragma once

#include <stdint.h>

enum {
	XT_COMM_BYTES = 16,
};

struct xt_thread {
	uint32_t tid;
	uint32_t pid; /* 0, with an empty name, if the thread had gone before we knew it */
	char comm[XT_COMM_BYTES];
	uint32_t era; /* in which it was learned */
};
