/*
 * Inflow: a trace's bytes from first to last, as they arrive
 *
 * It reads a file or a pipe, and undoes zstd. It never waits for more than it needs to return
 * something, so it can follow a capture that is still being written to a pipe.
 */
#pragma once

#include <sys/types.h>

#include "formats/base/error.h"

struct xt_inflow;

/* Open a trace for reading; "-" is stdin. It sets *@name, for messages. Returns the descriptor. */
int xt_trace_file_open(const char *path, const char **name, struct xt_error *err);

bool xt_begins_zstd(struct xt_span start);

/* It borrows its arguments, and reads from where @fd stands. NULL means no memory. */
struct xt_inflow *xt_inflow_create(int fd, const char *name, const struct xt_notes *notes);
void xt_inflow_destroy(struct xt_inflow *inflow); /* accepts NULL */

/*
 * Returns how many bytes it put at @data, at least one; 0 at the end; or a negative errno, which
 * is -EINTR if a signal's handler ran. Compressed data that is cut or damaged gives a note, and
 * ends there.
 */
ssize_t xt_inflow_read(struct xt_inflow *inflow, void *data, size_t capacity, struct xt_error *err);

struct xt_inflow_state {
	uint64_t taken_bytes; /* of the file, not counting what has only been read ahead */
	bool is_compressed;
	bool is_inside_frame;
	bool lacks_end; /* a note has said so */
};

const struct xt_inflow_state *xt_inflow_borrow_state(const struct xt_inflow *inflow);
