#include "dom0/export/json.h"

#include <errno.h>
#include <string.h>

#include "formats/base/text.h"

json_t *xt_json_set(struct xt_json *json, json_t *object, const char *key, json_t *value)
{
	if (json_object_set_new(object, key, value) == 0)
		return value;
	json->lacked_memory = true;
	return NULL;
}

json_t *xt_json_append(struct xt_json *json, json_t *array, json_t *value)
{
	if (json_array_append_new(array, value) == 0)
		return value;
	json->lacked_memory = true;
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

json_t *xt_json_item(struct xt_json *json, const struct xt_item *item)
{
	struct xt_field field;

	if (!item)
		return json_null();

	json_t *object = json_object();
	for (size_t position = 0; xt_item_next(item, &position, &field);) {
		if (strcmp(field.key, "kind") != 0)
			xt_json_set(json, object, field.key,
				    field.is_number ? xt_json_count(field.number)
						    : xt_json_text(field.text));
	}
	return object;
}

int xt_json_print(struct xt_json *json, json_t *root)
{
	int result = json->lacked_memory ? -ENOMEM : 0;

	/* ASCII keeps C1 controls off the terminal. A failed write is noticed when stdout is
	 * flushed. */
	if (result == 0 &&
	    json_dumpf(root, stdout,
		       (json->is_one_line ? JSON_COMPACT : JSON_INDENT(2)) | JSON_ENSURE_ASCII |
			       JSON_REAL_PRECISION(12)) &&
	    !ferror(stdout))
		result = -ENOMEM;
	if (result == 0)
		putchar('\n');
	json_decref(root);
	return result;
}
