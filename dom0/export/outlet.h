/* Buffered output that remembers its first failure, so that a writer checks once. */
#pragma once

#include "formats/base/buffer.h"
#include "formats/base/error.h"

/* Fill in the descriptor, and zero the rest. */
struct xt_outlet {
	int fd;
	struct xt_buffer pending; /* add to it */
	bool has_failed;	  /* for xt_listener.has_had_enough */
	int failure;		  /* an errno */
};

void xt_outlet_fail(struct xt_outlet *outlet, int failure);

/* Write what is pending, if that is enough to be worth a call. */
void xt_outlet_drain(struct xt_outlet *outlet);

/* Write the rest, and release it. Returns @result, or else its own failure. */
int xt_outlet_finish(struct xt_outlet *outlet, int result, struct xt_error *err);
