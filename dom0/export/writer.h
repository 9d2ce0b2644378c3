/* Buffered output that remembers its first failure, so that a writer checks once. */
#pragma once

#include "formats/base/buffer.h"
#include "formats/base/error.h"

/* Fill in the descriptor, and zero the rest. */
struct xt_writer {
	int fd;
	struct xt_buffer pending; /* add to it */
	bool has_failed;	  /* for xt_listener.stop */
	int failure;		  /* an errno */
};

void xt_writer_fail(struct xt_writer *writer, int failure);

/* Write what is pending, if that is enough to be worth a call. */
void xt_writer_drain(struct xt_writer *writer);

/* Write the rest, and release it. Returns @result, or else its own failure. */
int xt_writer_finish(struct xt_writer *writer, int result, struct xt_error *err);
