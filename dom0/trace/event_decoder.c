#include "dom0/trace/event_decoder.h"

#include <stdlib.h>

#include "formats/base/units.h"

int xt_event_decoder_init(struct xt_event_decoder *decoder, const struct xt_trace *trace,
			  const struct xt_schema_registry *schemas)
{
	*decoder = (struct xt_event_decoder){
		.trace = trace,
		.decoders = calloc(trace->host_count, sizeof(struct xt_decoder *)),
	};
	if (!decoder->decoders)
		return -ENOMEM;
	for (size_t i = 0; i < trace->host_count; i++) {
		decoder->decoders[i] = xt_decoder_create(schemas, &trace->hosts[i].platform);
		if (!decoder->decoders[i])
			return -ENOMEM;
	}
	return 0;
}

void xt_event_decoder_release(struct xt_event_decoder *decoder)
{
	for (size_t i = 0; decoder->decoders && i < decoder->trace->host_count; i++)
		xt_decoder_destroy(decoder->decoders[i]);
	free(decoder->decoders);
	decoder->decoders = NULL;
}

static struct xt_span borrow_payload(struct xt_event_decoder *decoder, const struct xt_event *event)
{
	struct xt_loss loss;

	if (!xt_event_get_loss(event, &loss))
		return event->ctf->payload;
	xt_loss_encode(decoder->loss, &loss);
	return (struct xt_span){ (const uint8_t *)xt_record_payload(decoder->loss),
				 xt_header_payload_words(decoder->loss[0]) * sizeof(uint32_t) };
}

const struct xt_event_type_ref *xt_event_decoder_find_ctf(struct xt_event_decoder *decoder,
							  const struct xt_event *event)
{
	return xt_decoder_find(decoder->decoders[event->host], event->ctf->id,
			       borrow_payload(decoder, event).len);
}

const struct xt_values *xt_event_decoder_decode_ctf(struct xt_event_decoder *decoder,
						    const struct xt_event *event)
{
	struct xt_decoder *own = decoder->decoders[event->host];
	struct xt_span payload = borrow_payload(decoder, event);

	return xt_decoder_decode(own, xt_decoder_find(own, event->ctf->id, payload.len),
				 payload.data);
}

void xt_event_decoder_add_decode_stats(const struct xt_event_decoder *decoder,
				       struct xt_decode_stats *sum)
{
	for (size_t i = 0; i < decoder->trace->host_count; i++)
		xt_decoder_add_decode_stats(decoder->decoders[i], sum);
}

void xt_decode_stats_explain(const struct xt_decode_stats *stats, const struct xt_trace *trace,
			     const struct xt_schema_registry *schemas)
{
	static const struct {
		const char *tag;
		const char *trouble;
	} explanations[XT_DECODE_STAT_COUNT] = {
		[XT_UNDESCRIBED] = { "undescribed",
				     "no description, so only raw words; --events FILE.xml adds one" },
		[XT_FITS_NO_LAYOUT] = { "no-layout",
					"a length that fits no layout, so only raw words; --events FILE.xml adds one" },
		[XT_NEEDS_RELEASE] = { "needs-version",
				       "fields that depend on the release of Xen, which is not known; give --xen-version" },
		[XT_NEEDS_VENDOR] = { "needs-vendor",
				      "fields that depend on the CPU vendor, which is not known; give --vendor" },
	};

	for (size_t i = 0; i < XT_DECODE_STAT_COUNT; i++) {
		uint64_t count = stats->counts[i];
		uint32_t id = stats->lowest_ids[i];

		if (!count)
			continue;

		const struct xt_event_type *type = xt_schema_registry_find_event(schemas, id);
		xt_note(&trace->options.capture.notes, explanations[i].tag,
			"%s: %s %s, such as %s%s0x%08x%s, %s %s", xt_trace_borrow_name(trace),
			xt_format_count(count).text, count == 1 ? "event" : "events",
			type ? type->name : "", type ? " (" : "", id, type ? ")" : "",
			count == 1 ? "has" : "have", explanations[i].trouble);
	}
}
