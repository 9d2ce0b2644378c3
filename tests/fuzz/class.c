/* A class's fields, a NUL and a payload. The class, its XML and the check of payloads must agree.
 */
#include <stdlib.h>

#include "formats/ctf/class.h"
#include "formats/types/load.h"
#include "formats/types/value_format.h"
#include "tests/fuzz/support/checks.h"

static void format_text(const struct xt_member *structure, struct xt_span payload,
			struct xt_buffer *json)
{
	struct xt_values values = { 0 };
	int result = xt_values_decode(&values, structure,
				      &(struct xt_payload){ .bytes = payload, .long_bytes = 8 });

	assert(result == 0);
	xt_values_format_json(&values, false, json);
	xt_values_release(&values);
}

static void use_class(const struct xt_class *class, struct xt_span payload)
{
	struct xt_schema_registry schemas = { 0 };
	struct xt_buffer texts[4] = { 0 };
	struct xt_error err;

	xt_class_declare(&texts[0], class);
	xt_buffer_printf(&texts[1], XT_CLASS_XML_BEGIN);
	xt_class_describe(&texts[1], class);
	xt_buffer_printf(&texts[1], XT_CLASS_XML_END);

	int result = xt_schema_registry_load(&schemas, "made", xt_buffer_borrow(&texts[1]), &err);
	assert(result == 0);
	for (size_t most = xt_min(payload.len, 512), len = 0; len <= most; len++) {
		payload.len = len;
		if (!xt_class_fits(class, 0, payload))
			continue;
		format_text(&class->payload, payload, &texts[2]);
		format_text(&schemas.sets->events->layouts->payload, payload, &texts[3]);
		assert(!strcmp(xt_buffer_borrow_text(&texts[2]), xt_buffer_borrow_text(&texts[3])));
	}
	for (size_t i = 0; i < XT_COUNT(texts); i++)
		xt_buffer_release(&texts[i]);
	xt_schema_registry_release(&schemas);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *fields = copy_text(data, size);
	size_t skipped = xt_min(strlen(fields) + 1, size);
	struct xt_arena arena = { 0 };
	struct xt_error err = { 0 };
	struct xt_class class;

	if (xt_class_parse(&class, &arena, 7, "some.event", fields, &err))
		check_error(&err);
	else
		use_class(&class, (struct xt_span){ data + skipped, size - skipped });
	xt_arena_release(&arena);
	free(fields);
	return 0;
}
