/* A recording's small files, and the values in those that are JSON. */
#pragma once

#include <jansson.h>

#include "formats/base/buffer.h"
#include "formats/base/error.h"

/* Append all of @path, which must be a plain file, to @contents. */
int xt_stored_read(const char *path, struct xt_buffer *contents, struct xt_error *err);

/* The object that @path holds, for the caller to release; or NULL. */
json_t *xt_stored_load(const char *path, struct xt_error *err);

static inline const char *xt_stored_borrow_text(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}

/* A whole number, or a string of digits. Returns false for anything else, or more than @most. */
bool xt_stored_get_number(const json_t *object, const char *key, uint64_t most, uint64_t *number);
