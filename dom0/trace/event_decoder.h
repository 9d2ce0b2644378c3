/* The event decoder: the names and values of a trace's events, for one thread. */
#pragma once

#include "dom0/trace/foreign/foreign_records.h"
#include "dom0/trace/trace.h"
#include "dom0/trace/xen/legacy_v3.h"

struct xt_event_decoder {
	const struct xt_trace *trace;
	struct xt_decoder **decoders; /* by host */
	uint64_t wide_values[XT_LEGACY_V3_VALUES];
	uint32_t foreign_payload[XT_FOREIGN_PAYLOAD_BYTES / 4];
};

/* It borrows both. Release it even after -ENOMEM. */
int xt_event_decoder_init(struct xt_event_decoder *event_decoder, const struct xt_trace *trace,
			  const struct xt_schema_registry *schemas);
void xt_event_decoder_release(struct xt_event_decoder *event_decoder);

/* Whether the event's values have 64 bits each, and the record after it holds half of each. */
static inline bool xt_event_is_wide(const struct xt_trace *trace, const struct xt_event *event)
{
	return trace->hosts[event->host].platform.word_bytes == 8 && !event->node &&
	       xt_legacy_v3_has_halves(event->record);
}

/* Whether its payload is as foreign_records.h has it, and may go on in the records after it. */
static inline bool xt_event_is_foreign(const struct xt_trace *trace, const struct xt_event *event)
{
	return __builtin_expect(event->record[0] & XT_FOREIGN_CLASS, 0) &&
	       trace->hosts[event->host].node;
}

static inline const struct xt_event_type_ref *
xt_event_decoder_find(struct xt_event_decoder *event_decoder, const struct xt_event *event)
{
	uint32_t header = event->record[0];

	if (xt_event_is_probed(event))
		return xt_decoder_find(event_decoder->decoders[event->host],
				       xt_header_event(header),
				       xt_node_record_of(event)->payload.len);
	if (xt_event_is_foreign(event_decoder->trace, event))
		return xt_decoder_find(event_decoder->decoders[event->host],
				       xt_header_event(header),
				       xt_foreign_payload_words(event->record) * sizeof(header));
	return xt_decoder_find(event_decoder->decoders[event->host], xt_header_event(header),
			       xt_event_is_wide(event_decoder->trace, event)
				       ? XT_LEGACY_V3_WIDE_PAYLOAD_BYTES
				       : xt_header_payload_words(header) * sizeof(header));
}

/* They are valid until the next call. NULL means no memory. */
static inline const struct xt_values *
xt_event_decoder_decode(struct xt_event_decoder *event_decoder, const struct xt_event *event,
			const struct xt_event_type_ref *type_ref)
{
	const void *payload = xt_record_payload(event->record);

	if (xt_event_is_probed(event)) {
		type_ref = xt_event_decoder_find(event_decoder, event);
		payload = xt_node_record_of(event)->payload.data;
	} else if (xt_event_is_foreign(event_decoder->trace, event)) {
		/* Its header does not tell its length, so a meaning that was kept may not suit. */
		type_ref = xt_event_decoder_find(event_decoder, event);
		xt_foreign_join(event->record, event_decoder->foreign_payload);
		payload = event_decoder->foreign_payload;
	} else if (type_ref->payload_bytes == XT_LEGACY_V3_WIDE_PAYLOAD_BYTES) {
		xt_legacy_v3_join_halves(event->record, event_decoder->wide_values);
		payload = event_decoder->wide_values;
	}
	return xt_decoder_decode(event_decoder->decoders[event->host], type_ref, payload);
}

void xt_event_decoder_add_decode_stats(const struct xt_event_decoder *event_decoder,
				       struct xt_decode_stats *sum);

/* Tell the trace's notes what could not be decoded, and what would help. */
void xt_decode_stats_explain(const struct xt_decode_stats *decode_stats,
			     const struct xt_trace *trace,
			     const struct xt_schema_registry *schemas);
