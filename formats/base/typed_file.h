/* Files that people type: descriptions, DEFS, and those with one entry on each line. */
#pragma once

#include "formats/base/buffer.h"
#include "formats/base/error.h"

enum {
	XT_TYPED_FILE_MAX_BYTES = 16 * 1024 * 1024,
};

/* Append all of @path, which may be a pipe, to @contents. A file past the limit is refused. */
int xt_typed_file_read(const char *path, struct xt_buffer *contents, struct xt_error *err);

/* It returns 0 to go on. @line is never empty, and is valid only meanwhile. */
typedef int xt_line_taker(void *context, const char *line, struct xt_error *err);

/*
 * Give @take each line, without its comment and the spaces around it. A # begins a comment at the
 * start of a word, outside quotes. An error gets "@name:LINE: " in front.
 */
int xt_typed_lines_split(struct xt_span text, const char *name, xt_line_taker *take, void *context,
			 struct xt_error *err);
int xt_typed_lines_read(const char *path, xt_line_taker *take, void *context, struct xt_error *err);
