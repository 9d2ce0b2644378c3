/* The event decoder: the names and values of a trace's events, for one thread. */
#pragma once

#include "dom0/trace/trace.h"
#include "dom0/trace/xen/legacy_v3.h"

struct xt_event_decoder {
	const struct xt_trace *trace;
	struct xt_decoder **decoders; /* by host */
	uint64_t wide_values[XT_LEGACY_V3_VALUES];
	uint32_t loss[XT_LOST_RECORD_BYTES /
		      4]; /* every loss is shown by the description of Xen's */
};

/* It borrows both. Release it even after -ENOMEM. */
int xt_event_decoder_init(struct xt_event_decoder *decoder, const struct xt_trace *trace,
			  const struct xt_schema_registry *schemas);
void xt_event_decoder_release(struct xt_event_decoder *decoder);

/* Whether the event's values have 64 bits each, and the record after it holds half of each. */
static inline bool xt_event_is_wide(const struct xt_trace *trace, const struct xt_event *event)
{
	return trace->hosts[event->host].platform.word_bytes == 8 && event->record &&
	       xt_legacy_v3_has_halves(event->record);
}

/* For an event that is not Xen's. Its length varies, so no type that was kept need suit it. */
const struct xt_event_type_ref *xt_event_decoder_find_ctf(struct xt_event_decoder *decoder,
							  const struct xt_event *event);
const struct xt_values *xt_event_decoder_decode_ctf(struct xt_event_decoder *decoder,
						    const struct xt_event *event);

static inline const struct xt_event_type_ref *
xt_event_decoder_find(struct xt_event_decoder *decoder, const struct xt_event *event)
{
	if (event->ctf)
		return xt_event_decoder_find_ctf(decoder, event);

	uint32_t header = event->record[0];
	return xt_decoder_find(decoder->decoders[event->host], xt_header_event(header),
			       xt_event_is_wide(decoder->trace, event)
				       ? XT_LEGACY_V3_WIDE_PAYLOAD_BYTES
				       : xt_header_payload_words(header) * sizeof(header));
}

/* They are valid until the next call. NULL means no memory. */
static inline const struct xt_values *
xt_event_decoder_decode(struct xt_event_decoder *decoder, const struct xt_event *event,
			const struct xt_event_type_ref *type_ref)
{
	if (event->ctf)
		return xt_event_decoder_decode_ctf(decoder, event);

	const void *payload = xt_record_payload(event->record);
	if (type_ref->payload_bytes == XT_LEGACY_V3_WIDE_PAYLOAD_BYTES) {
		xt_legacy_v3_join_halves(event->record, decoder->wide_values);
		payload = decoder->wide_values;
	}
	return xt_decoder_decode(decoder->decoders[event->host], type_ref, payload);
}

void xt_event_decoder_add_decode_stats(const struct xt_event_decoder *decoder,
				       struct xt_decode_stats *sum);

/* Tell the trace's notes what could not be decoded, and what would help. */
void xt_decode_stats_explain(const struct xt_decode_stats *stats, const struct xt_trace *trace,
			     const struct xt_schema_registry *schemas);
