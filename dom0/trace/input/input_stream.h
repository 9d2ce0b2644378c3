/*
 * Input stream: a trace's bytes from first to last, as they arrive
 *
 * It reads a file or a pipe, and undoes gzip, bzip2, xz and zstd. Of a plain or a zstd capture it
 * never waits for more than it needs to return something, so it can follow one that is still being
 * written to a pipe.
 */
#pragma once

#include <sys/types.h>

#include "formats/base/error.h"

/* How a message ends which says that a file is not a trace. */
#define XT_ABOUT_PACKINGS \
	"if it is packed with anything but gzip, bzip2, xz, zstd, tar or zip, unpack it first"

struct xt_input_stream;

/* Open a trace for reading; "-" is stdin. It sets *@name, for messages. Returns the descriptor. */
int xt_trace_file_open(const char *path, const char **name, struct xt_error *err);

int xt_fail_changed(const char *name, struct xt_error *err);

/*
 * It borrows its arguments, and reads from where @fd stands. @notes may be NULL, for a look at a
 * file that will be read again. NULL means no memory.
 */
struct xt_input_stream *xt_input_stream_create(int fd, const char *name,
					       const struct xt_notes *notes);
void xt_input_stream_destroy(struct xt_input_stream *input); /* accepts NULL */

/* Read enough to know how the file is packed. It may fail with -EINTR, and be called again. */
int xt_input_stream_begin(struct xt_input_stream *input, struct xt_error *err);

/* In place of that, at an offset at which the state once had @can_resume. */
int xt_input_stream_resume(struct xt_input_stream *input, struct xt_error *err);

/*
 * Returns how many bytes it put at @data, at least one; 0 at the end; or a negative errno, which
 * is -EINTR if a signal's handler ran. Compressed data that is cut or damaged gives a note, and
 * ends there. A file that has changed, other than by growing, fails at its end.
 */
ssize_t xt_input_stream_read(struct xt_input_stream *input, void *data, size_t capacity,
			     struct xt_error *err);

/* As lseek(), if the state has @can_seek. */
int64_t xt_input_stream_seek(struct xt_input_stream *input, int64_t offset, int whence);

struct xt_input_stream_state {
	uint64_t taken_bytes; /* of the file, not counting what has only been read ahead */
	bool is_compressed;
	bool is_archive; /* what it gives is a tar or a zip */
	bool can_seek;	 /* it gives a regular file's own bytes */
	bool can_resume; /* it stands between two frames of zstd */
	bool lacks_end;	 /* a note has said so */
};

const struct xt_input_stream_state *
xt_input_stream_borrow_state(const struct xt_input_stream *input);

/* For those that need one capture, and have found an archive. */
int xt_input_stream_refuse_archive(const struct xt_input_stream *input, struct xt_error *err);
