/*
 * Building JSON with jansson. Running out of memory is remembered, and reported once, when the
 * document is printed; until then a NULL value is harmless.
 */
#pragma once

#include <jansson.h>

#include "formats/base/common.h"

/* Start it zeroed. */
struct xt_json {
	bool is_one_line;
	bool oom;
};

/* These two take over @value, and return it for as long as its container lives. */
json_t *xt_json_set(struct xt_json *json, json_t *object, const char *key, json_t *value);
json_t *xt_json_append(struct xt_json *json, json_t *array, json_t *value);

json_t *xt_json_count(uint64_t count);
json_t *xt_json_text(const char *text); /* null for NULL; any bytes are accepted */

/*
 * A value that xt_json_print() writes as @text, which must be JSON and safe to show. It is for what
 * jansson would not hold exactly, such as an integer past 2^63. Nothing else can print it.
 */
json_t *xt_json_verbatim(const char *text, size_t len);

/* Print @root to stdout and release it. Returns 0 or -ENOMEM. */
int xt_json_print(struct xt_json *json, json_t *root);
