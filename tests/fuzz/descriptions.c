/* Any bytes as XML descriptions, which then decode payloads and feed the generators. */
#include <stdlib.h>

#include "formats/gen/gen.h"
#include "formats/types/load.h"
#include "formats/types/payload_check.h"
#include "formats/types/value_format.h"
#include "formats/xentrace/defs.h"
#include "tests/fuzz/support/checks.h"

static const char *borrow_domain_name(const void *context, uint64_t domain)
{
	(void)context;
	return domain % 2 ? "web" : NULL;
}

static void check_values(const struct xt_values *values)
{
	const struct xt_domain_namer namer = { borrow_domain_name, NULL };
	struct xt_buffer text = { 0 };
	struct xt_buffer json = { 0 };

	for (size_t i = 0; i < values->count; i++)
		assert(xt_value_next(&values->list[i]) <= values->list + values->count);
	xt_values_format_text(values, &namer, &text);
	xt_values_format_json(values, false, &json);
	check_printable(xt_buffer_borrow(&text));
	check_printable(xt_buffer_borrow(&json));
	check_json_object(xt_buffer_borrow(&json));
	xt_buffer_release(&text);
	xt_buffer_release(&json);
}

static void decode(struct xt_decoder *decoder, const struct xt_layout *layout,
		   const struct xt_payload *payload)
{
	struct xt_values direct = { 0 };

	int result = xt_values_decode(&direct, &layout->payload, payload);
	struct xt_payload_check payload_check = xt_payload_check_make(&layout->payload);
	assert(result == 0 || !xt_payload_check_fits(&payload_check, payload->bytes));
	assert(result == 0 || result == -EBADMSG);
	if (result == 0)
		check_values(&direct);
	xt_values_release(&direct);

	/* The second time may follow a plan, which must make no difference. */
	struct xt_buffer formatted[2] = { 0 };
	for (size_t i = 0; i < XT_COUNT(formatted); i++) {
		const struct xt_event_type_ref *meaning =
			xt_decoder_find(decoder, payload->id, payload->bytes.len);
		const struct xt_values *values =
			xt_decoder_decode(decoder, meaning, payload->bytes.data);

		assert(values && strlen(meaning->name) == meaning->name_len);
		xt_values_format_json(values, false, &formatted[i]);
	}
	assert(strcmp(xt_buffer_borrow_text(&formatted[0]), xt_buffer_borrow_text(&formatted[1])) ==
	       0);
	xt_buffer_release(&formatted[0]);
	xt_buffer_release(&formatted[1]);
}

static void use_layout(struct xt_decoder *decoder, const struct xt_layout *layout,
		       uint8_t long_bytes, struct xt_span source)
{
	const size_t lengths[] = { 0, layout->bytes, (layout->payload.least_bits + 7) / 8, 28,
				   source.len };

	for (size_t i = 0; i < XT_COUNT(lengths); i++) {
		size_t len = xt_min(xt_min(lengths[i], source.len), XT_MAX_EVENT_BYTES);
		uint8_t *bytes = copy_bytes(source.data, len);
		uint32_t id = layout->ids[i % layout->id_count] | (i % 2 ? layout->id_mask : 0);

		decode(decoder, layout, &(struct xt_payload){ id, { bytes, len }, long_bytes });
		free(bytes);
	}
}

static void use_layouts(const struct xt_schema_registry *schemas,
			const struct xt_platform *platform, struct xt_span source)
{
	struct xt_decoder *decoder = xt_decoder_create(schemas, platform);
	const struct xt_event_type *event;

	assert(decoder);
	for (size_t position = 0; (event = xt_schema_registry_next_event(schemas, &position));) {
		assert(event->layout_count && event->layout_count <= XT_MAX_LAYOUTS);
		for (size_t i = 0; i < event->layout_count; i++)
			use_layout(decoder, &event->layouts[i], platform->long_bytes, source);
	}
	xt_decoder_destroy(decoder);
}

static void check_defs(const struct xt_schema_registry *schemas, const struct xt_platform *platform)
{
	const struct xt_notes notes = make_checked_notes();
	struct xt_buffer text = { 0 };
	struct xt_error err = { 0 };
	struct xt_defs defs;

	xt_gen_defs(schemas, platform, &text);
	int result = xt_defs_parse(xt_buffer_borrow(&text), "made", &notes, &defs, &err);
	assert(!text.failed && result == 0);
	xt_defs_release(&defs);
	xt_buffer_release(&text);
}

static void use_set(struct xt_event_set *set, struct xt_span source)
{
	static const struct xt_platform platforms[] = {
		{ 0, XT_RELEASE_NEWEST, XT_VENDOR_UNKNOWN, 4, 4 },
		{ XT_RELEASE(4, 17), XT_RELEASE(4, 17), XT_VENDOR_INTEL, 8, 4 },
	};
	/* Without Xen's own events, which would take all the time. */
	const struct xt_schema_registry schemas = { .sets = set, .set_count = 1 };
	struct xt_buffer tables = { 0 };
	struct xt_buffer reference = { 0 };
	struct xt_error err = { 0 };

	for (size_t i = 0; i < XT_COUNT(platforms); i++) {
		use_layouts(&schemas, &platforms[i], source);
		check_defs(&schemas, &platforms[i]);
	}
	xt_gen_tables(&schemas, &tables);
	xt_gen_reference(&schemas, &reference);
	assert(tables.len && !tables.failed && !reference.failed);
	reference.len = 0;
	if (xt_gen_header(&schemas, "made", &reference, &err))
		check_error(&err);
	xt_buffer_release(&tables);
	xt_buffer_release(&reference);
}

/* The XML ends at the first NUL. Payloads come from what follows, or else from the XML itself. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct xt_span xml = { data, strnlen((const char *)data, size) };
	size_t skipped = xml.len < size ? xml.len + 1 : 0;
	struct xt_schema_registry schemas = { 0 };
	struct xt_error err = { 0 };

	int result = xt_schema_registry_add(&schemas, &xt_xen_events);
	assert(result == 0);
	if (xt_schema_registry_load(&schemas, "input.xml", xml, &err)) {
		check_error(&err);
		assert(schemas.set_count == 1);
	} else {
		assert(schemas.set_count == 2);
		use_set(&schemas.sets[1], (struct xt_span){ data + skipped, size - skipped });
	}
	xt_schema_registry_release(&schemas);
	return 0;
}
