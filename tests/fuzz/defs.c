/* Any bytes as a DEFS file, with each of its rules then used on a few records. */
#include <assert.h>

#include "formats/xentrace/formatter.h"

enum {
	/* Wide fields are allowed, and would take all the time. */
	MAX_OUTPUT_BYTES = 1024 * 1024,
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_note(void *context, const struct xt_error *note)
{
	(void)context;
	assert(note->tag[0] && note->text[0]);
}

static void use_rule(struct xt_formatter *formatter, uint32_t id, struct xt_buffer *out)
{
	static const struct xt_plain_record samples[] = {
		{ 0, false, 0, { 0 } },
		{ 0,
		  true,
		  UINT64_MAX,
		  { 'A', 0x1b, 0xdc9b, 0x10ffff, 0x202e, 99999999, 100000000 } },
		{ 0, true, 15625, { UINT64_MAX, UINT32_MAX, UINT64_MAX, 0xd800, 1, 9999995, 8 } },
	};

	for (size_t i = 0; i < XT_COUNT(samples); i++) {
		struct xt_plain_record record = samples[i];
		struct xt_error err = { 0 };
		size_t before = out->len;

		record.event = id;
		if (xt_formatter_add(formatter, id % 2 ? 0 : id, &record, out, &err))
			check_note(NULL, &err);
		else
			assert(out->len > before && out->data[out->len - 1] == '\n');
		assert(out->len <= out->capacity);
	}
}

static void use_rules(const struct xt_defs *defs, double mhz, bool is_for_terminal)
{
	struct xt_formatter *formatter = xt_formatter_create(defs, mhz, is_for_terminal);
	size_t printed = 0;

	assert(formatter);
	for (size_t i = 0; i < defs->count && printed < MAX_OUTPUT_BYTES; i++) {
		/* A new buffer has no more room than the template asks for. */
		struct xt_buffer out = { 0 };

		assert(xt_defs_borrow_rule(defs, defs->rules[i].id) == &defs->rules[i]);
		use_rule(formatter, defs->rules[i].id, &out);
		printed += out.len;
		xt_buffer_release(&out);
	}
	xt_formatter_destroy(formatter);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct xt_notes notes = { check_note, NULL };
	struct xt_error err = { 0 };
	struct xt_defs defs;

	if (xt_defs_parse((struct xt_span){ data, size }, "rules", &notes, &defs, &err)) {
		check_note(NULL, &err);
	} else {
		use_rules(&defs, 0, false);
		use_rules(&defs, -1, true);
		use_rules(&defs, INT64_MAX, false);
	}
	xt_defs_release(&defs);
	return 0;
}
