#include "dom0/render/json.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "formats/base/text.h"

json_t *xt_json_set(struct xt_json *json, json_t *object, const char *key, json_t *value)
{
	if (json_object_set_new(object, key, value) == 0)
		return value;
	json->oom = true;
	return NULL;
}

json_t *xt_json_append(struct xt_json *json, json_t *array, json_t *value)
{
	if (json_array_append_new(array, value) == 0)
		return value;
	json->oom = true;
	return NULL;
}

json_t *xt_json_count(uint64_t count)
{
	return json_integer((json_int_t)xt_min(count, INT64_MAX));
}

json_t *xt_json_text(const char *text)
{
	struct xt_buffer valid = { 0 };

	if (!text)
		return json_null();
	xt_text_escape(&valid, text, strlen(text), XT_TEXT_FOR_JSON);
	const char *escaped = xt_buffer_borrow_text(&valid);
	json_t *value = valid.failed ? NULL : json_string(escaped);
	xt_buffer_release(&valid);
	return value;
}

/*
 * It is kept as a string of a NUL and two letters for each byte. No other string has a NUL, and
 * jansson escapes no letter.
 */
json_t *xt_json_verbatim(const char *text, size_t len)
{
	struct xt_buffer coded = { 0 };

	xt_buffer_add(&coded, "", 1);
	for (size_t i = 0; i < len; i++)
		xt_buffer_add(&coded,
			      (uint8_t[]){ 'a' + (text[i] >> 4 & 15), 'a' + (text[i] & 15) }, 2);

	json_t *value = coded.failed ? NULL : json_stringn((char *)coded.data, coded.len);
	xt_buffer_release(&coded);
	return value;
}

static void print_with_verbatim(const char *dumped)
{
	static const char opening[] = "\"\\u0000";

	for (const char *at; (at = strstr(dumped, opening)); dumped = at + 1) {
		fwrite(dumped, 1, at - dumped, stdout);
		for (at += strlen(opening); *at != '"'; at += 2)
			putchar((at[0] - 'a') * 16 + (at[1] - 'a'));
	}
	puts(dumped);
}

int xt_json_print(struct xt_json *json, json_t *root)
{
	/* ASCII keeps C1 controls off the terminal. */
	size_t flags = (json->is_one_line ? JSON_COMPACT : JSON_INDENT(2)) | JSON_ENSURE_ASCII |
		       JSON_REAL_PRECISION(12);
	char *dumped = json->oom ? NULL : json_dumps(root, flags);

	json_decref(root);
	if (!dumped)
		return -ENOMEM;
	/* A failed write is noticed when stdout is flushed. */
	print_with_verbatim(dumped);
	free(dumped);
	return 0;
}
