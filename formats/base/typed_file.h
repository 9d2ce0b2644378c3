/* Files that people type: descriptions and DEFS. */
#pragma once

#include "formats/base/buffer.h"
#include "formats/base/error.h"

enum {
	XT_TYPED_FILE_MAX_BYTES = 16 * 1024 * 1024,
};

/* Append all of @path, which may be a pipe, to @contents. A file past the limit is refused. */
int xt_typed_file_read(const char *path, struct xt_buffer *contents, struct xt_error *err);
