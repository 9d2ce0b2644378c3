/* Reading a recording's small files, as people may have packed or edited them. */
#pragma once

#include "formats/recording/json_file.h"

/* Append all of @path, which must be a plain file, to @contents. */
int xt_stored_read(const char *path, struct xt_buffer *contents, struct xt_error *err);

/* The object that @path holds, for the caller to release; or NULL. */
json_t *xt_stored_load(const char *path, struct xt_error *err);
