/* The JSON files of a recording. Each is replaced atomically. */
#pragma once

#include <jansson.h>

#include "formats/base/buffer.h"
#include "formats/base/error.h"

json_t *xt_json_file_text(const char *text);  /* any bytes; null for NULL or "" */
json_t *xt_json_file_tsc(uint64_t tsc);	      /* null for 0 */
json_t *xt_json_file_domain(uint32_t domain); /* null for XT_DOMAIN_UNKNOWN */

static inline const char *xt_json_file_borrow_text(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}

/* A whole number, or a string of digits. Returns false for anything else, or more than @max. */
bool xt_json_file_find_number(const json_t *object, const char *key, uint64_t max,
			      uint64_t *number);

/* Each gives 0 or "" for a key that is absent or of another type. */
uint64_t xt_json_file_get_number(const json_t *document, const char *key);
void xt_json_file_get_text(const json_t *document, const char *key, char *text, size_t size);

/* These return 0, or -1 with errno set. A NULL @document is ENOMEM. @contents is released. */
int xt_json_file_write(int dir, const char *name, const json_t *document, bool is_durable);
int xt_file_replace(int dir, const char *name, struct xt_buffer *contents, bool is_durable);

json_t *xt_json_file_read(int dir, const char *name); /* or NULL */
