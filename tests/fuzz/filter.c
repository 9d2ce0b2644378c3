/* Any text as a filter, which then looks at a few events, as does its negation. */
#include <stdlib.h>

#include "formats/filter/filter.h"
#include "formats/types/decoder.h"
#include "formats/types/load.h"
#include "tests/fuzz/support/checks.h"

static const char nested_xml[] =
	"<events version='1' align='packed'><event name='test.nested' id='0x800f001'>"
	"<struct name='who'><field name='domain' type='domid'/><field name='level' type='s16'/>"
	"</struct><field name='took' type='u32' unit='us'/>"
	"<field name='spent' type='u32' unit='cycles'/><field name='ratio' type='f32'/>"
	"<field name='error' type='page_fault_error'/><field name='label' type='string' size='4'/>"
	"<sequence name='pairs' length='*'><struct><field name='op' type='hypercall'/></struct>"
	"</sequence></event></events>";

static const struct sample {
	uint32_t id;
	uint32_t word_count;
	uint32_t words[8];
} samples[] = {
	{ 0x800f001, 8, { 0xfffe0001, 1500, UINT32_MAX, 0x3fc00000, 3, 0x6b736964, 24, 29 } },
	{ 0x800f001, 6, { 0x7fff, 0, 0, 0x7fc00000, UINT32_MAX, 0xff1b } },
	{ 0x20100d, 3, { 24, 8, 1 } },
	{ 0x1f001, 4, { 7, 1, UINT32_MAX, UINT32_MAX } },
	{ 0x21101, 1, { 0x10000 } },
	{ 0x21101, 0, { 0 } },
	{ 0xfffffff, 2, { 1, 2 } },
};

struct decoded {
	const struct xt_event_type *type;
	const struct xt_values *values;
};

static const char *borrow_event_name(void *context)
{
	const struct decoded *decoded = context;

	return decoded->type ? decoded->type->name : NULL;
}

static const struct xt_values *borrow_values(void *context)
{
	const struct decoded *decoded = context;

	return decoded->values;
}

static const char *borrow_domain_text(void *context, uint64_t domain)
{
	(void)context;
	return domain == 1 ? "web" : NULL;
}

/* Every second one has the largest numbers, and little is known of it. */
static struct xt_subject make_subject(size_t number, struct decoded *decoded)
{
	bool is_extreme = number % 2;

	return (struct xt_subject){
		.time = is_extreme ? UINT64_MAX - 1 : number * 1000000,
		.tsc = is_extreme ? UINT64_MAX : number,
		.cpu_khz = is_extreme ? 1 : 2400000,
		.host_khz = is_extreme ? UINT32_MAX : 2400000,
		.id = samples[number].id,
		.cpu = number,
		.domain = is_extreme ? XT_SUBJECT_UNKNOWN : 1,
		.vcpu = is_extreme ? XT_SUBJECT_UNKNOWN : 0,
		.host = is_extreme ? NULL : "alpha",
		.context = decoded,
		.borrow_event_name = borrow_event_name,
		.borrow_values = borrow_values,
		.borrow_domain_name = borrow_domain_text,
		.borrow_domain_uuid = borrow_domain_text,
	};
}

static void run(struct xt_filter *filter, struct xt_filter *negation,
		const struct xt_schema_registry *schemas)
{
	const struct xt_platform platform = { XT_RELEASE(4, 17), XT_RELEASE(4, 17), XT_VENDOR_AMD,
					      8, 4 };
	struct xt_decoder *decoder = xt_decoder_create(schemas, &platform);

	assert(decoder);
	for (size_t i = 0; i < XT_COUNT(samples); i++) {
		const struct xt_event_type_ref *meaning = xt_decoder_find(
			decoder, samples[i].id, samples[i].word_count * sizeof(uint32_t));
		struct decoded decoded = { meaning->type,
					   xt_decoder_decode(decoder, meaning, samples[i].words) };
		struct xt_subject subject = make_subject(i, &decoded);
		bool matches = xt_filter_matches(filter, &subject);

		/* This time, globs are answered from memory. */
		assert(xt_filter_matches(filter, &subject) == matches);
		assert(!negation || xt_filter_matches(negation, &subject) != matches);
	}
	xt_decoder_destroy(decoder);
}

/* NULL if it is refused. */
static struct xt_filter *compile(const char *text, const struct xt_schema_registry *schemas)
{
	struct xt_filter *filter = NULL;
	struct xt_error err = { 0 };
	size_t fault_at = SIZE_MAX;

	int result = xt_filter_compile(text, schemas, &filter, &fault_at, &err);
	if (result == 0) {
		assert(filter);
		return filter;
	}
	assert(result == -EINVAL && fault_at <= strlen(text));
	check_error(&err);
	return NULL;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct xt_span xml = { (const uint8_t *)nested_xml, sizeof(nested_xml) - 1 };
	char *text = copy_text(data, size);
	struct xt_schema_registry schemas = { 0 };
	struct xt_error err = { 0 };

	int result = xt_schema_registry_add(&schemas, &xt_xen_events)
			     ?: xt_schema_registry_load(&schemas, "nested.xml", xml, &err);
	assert(result == 0);

	/* An agent runs a filter unchecked on the events of programs that come later. */
	const struct xt_schema_registry *known = size % 2 ? &schemas : NULL;
	struct xt_filter *filter = compile(text, known);
	if (filter) {
		struct xt_buffer negated = { 0 };

		xt_buffer_printf(&negated, "!(%s)", text);
		/* The parentheses may take it past a limit. */
		struct xt_filter *negation = compile(xt_buffer_borrow_text(&negated), known);
		run(filter, negation, &schemas);
		xt_filter_destroy(negation);
		xt_buffer_release(&negated);
	}
	xt_filter_destroy(filter);
	xt_schema_registry_release(&schemas);
	free(text);
	return 0;
}
