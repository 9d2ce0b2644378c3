/* The interpreter: the names and values of a trace's events, for one thread. */
#pragma once

#include "dom0/store/foreign_records.h"
#include "dom0/store/old.h"
#include "dom0/store/trace.h"

struct xt_interpreter {
	const struct xt_trace *trace;
	struct xt_decoder **decoders; /* by host */
	uint64_t wide_values[XT_OLD_VALUES];
	uint32_t foreign_payload[XT_FOREIGN_PAYLOAD_BYTES / 4];
};

/* It borrows both. Release it even after -ENOMEM. */
int xt_interpreter_init(struct xt_interpreter *interpreter, const struct xt_trace *trace,
			const struct xt_lexicon *lexicon);
void xt_interpreter_release(struct xt_interpreter *interpreter);

/* Whether the event's values have 64 bits each, and the record after it holds half of each. */
static inline bool xt_event_is_wide(const struct xt_trace *trace, const struct xt_event *event)
{
	return trace->hosts[event->host].platform.word_bytes == 8 && !event->node &&
	       xt_old_has_halves(event->record);
}

/* Whether its payload is as foreign_records.h has it, and may go on in the records after it. */
static inline bool xt_event_is_foreign(const struct xt_trace *trace, const struct xt_event *event)
{
	return __builtin_expect(event->record[0] & XT_FOREIGN_CLASS, 0) &&
	       trace->hosts[event->host].node;
}

static inline const struct xt_meaning *xt_interpreter_find(struct xt_interpreter *interpreter,
							   const struct xt_event *event)
{
	uint32_t header = event->record[0];

	if (xt_event_is_probed(event))
		return xt_decoder_find(interpreter->decoders[event->host], xt_header_event(header),
				       xt_node_record_of(event)->payload.len);
	if (xt_event_is_foreign(interpreter->trace, event))
		return xt_decoder_find(interpreter->decoders[event->host], xt_header_event(header),
				       xt_foreign_payload_words(event->record) * sizeof(header));
	return xt_decoder_find(interpreter->decoders[event->host], xt_header_event(header),
			       xt_event_is_wide(interpreter->trace, event)
				       ? XT_OLD_WIDE_PAYLOAD_BYTES
				       : xt_header_payload_words(header) * sizeof(header));
}

/* They are valid until the next call. NULL means no memory. */
static inline const struct xt_values *xt_interpreter_decode(struct xt_interpreter *interpreter,
							    const struct xt_event *event,
							    const struct xt_meaning *meaning)
{
	const void *payload = xt_record_payload(event->record);

	if (xt_event_is_probed(event)) {
		meaning = xt_interpreter_find(interpreter, event);
		payload = xt_node_record_of(event)->payload.data;
	} else if (xt_event_is_foreign(interpreter->trace, event)) {
		/* Its header does not tell its length, so a meaning that was kept may not suit. */
		meaning = xt_interpreter_find(interpreter, event);
		xt_foreign_join(event->record, interpreter->foreign_payload);
		payload = interpreter->foreign_payload;
	} else if (meaning->payload_bytes == XT_OLD_WIDE_PAYLOAD_BYTES) {
		xt_old_join_halves(event->record, interpreter->wide_values);
		payload = interpreter->wide_values;
	}
	return xt_decoder_decode(interpreter->decoders[event->host], meaning, payload);
}

void xt_interpreter_add_shortfalls(const struct xt_interpreter *interpreter,
				   struct xt_shortfalls *sum);

/* Tell the trace's notes what could not be decoded, and what would help. */
void xt_shortfalls_explain(const struct xt_shortfalls *shortfalls, const struct xt_trace *trace,
			   const struct xt_lexicon *lexicon);
