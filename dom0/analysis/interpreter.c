#include "dom0/analysis/interpreter.h"

#include <stdlib.h>

#include "formats/base/units.h"

int xt_interpreter_init(struct xt_interpreter *interpreter, const struct xt_trace *trace,
			const struct xt_lexicon *lexicon)
{
	*interpreter = (struct xt_interpreter){
		.trace = trace,
		.decoders = calloc(trace->host_count, sizeof(struct xt_decoder *)),
	};
	if (!interpreter->decoders)
		return -ENOMEM;
	for (size_t i = 0; i < trace->host_count; i++) {
		interpreter->decoders[i] = xt_decoder_create(lexicon, &trace->hosts[i].platform);
		if (!interpreter->decoders[i])
			return -ENOMEM;
	}
	return 0;
}

void xt_interpreter_release(struct xt_interpreter *interpreter)
{
	for (size_t i = 0; interpreter->decoders && i < interpreter->trace->host_count; i++)
		xt_decoder_destroy(interpreter->decoders[i]);
	free(interpreter->decoders);
	interpreter->decoders = NULL;
}

void xt_interpreter_add_shortfalls(const struct xt_interpreter *interpreter,
				   struct xt_shortfalls *sum)
{
	for (size_t i = 0; i < interpreter->trace->host_count; i++)
		xt_decoder_add_shortfalls(interpreter->decoders[i], sum);
}

void xt_shortfalls_explain(const struct xt_shortfalls *shortfalls, const struct xt_trace *trace,
			   const struct xt_lexicon *lexicon)
{
	static const struct {
		const char *tag;
		const char *trouble;
	} explanations[XT_SHORTFALL_COUNT] = {
		[XT_UNDESCRIBED] = { "undescribed",
				     "no description, so only raw words; --events FILE.xml adds one" },
		[XT_FITS_NO_LAYOUT] = { "no-layout",
					"a length that fits no layout, so only raw words; --events FILE.xml adds one" },
		[XT_NEEDS_RELEASE] = { "needs-version",
				       "fields that depend on the release of Xen, which is not known; give --xen-version" },
		[XT_NEEDS_VENDOR] = { "needs-vendor",
				      "fields that depend on the CPU vendor, which is not known; give --vendor" },
	};

	for (size_t i = 0; i < XT_SHORTFALL_COUNT; i++) {
		uint64_t count = shortfalls->counts[i];
		uint32_t id = shortfalls->lowest_ids[i];

		if (!count)
			continue;

		const struct xt_event_type *type = xt_lexicon_find_event(lexicon, id);
		xt_note(&trace->options.capture.notes, explanations[i].tag,
			"%s: %s %s, such as %s%s0x%08x%s, %s %s", xt_trace_borrow_name(trace),
			xt_format_count(count).text, count == 1 ? "event" : "events",
			type ? type->name : "", type ? " (" : "", id, type ? ")" : "",
			count == 1 ? "has" : "have", explanations[i].trouble);
	}
}
