#include "formats/xentrace/record.h"

#include <string.h>

enum {
	LOST_PAYLOAD_WORDS = 4,
	RUNSTATE_BITS = 0x330,
	/* The ids from 0x1f000 to 0x1f0ff, among which are all that frame the stream. */
	FRAMING_MASK = XT_EVENT_BITS & ~0xff,
	FRAMING_BASE = XT_EVENT_LOST & FRAMING_MASK,
};

bool xt_loss_decode(const uint32_t *record, struct xt_loss *loss)
{
	const uint32_t *payload = xt_record_payload(record);

	if (xt_loss_is_bare(record)) {
		*loss = (struct xt_loss){
			.count = payload[0],
			.running = { .domain = XT_DOMAIN_UNKNOWN },
			.end_tsc = record[0] & XT_HEADER_HAS_TSC ? xt_record_tsc(record) : 0,
		};
		return true;
	}
	if (record[0] != (XT_HEADER_HAS_TSC | LOST_PAYLOAD_WORDS << 28 | XT_EVENT_LOST))
		return false;
	*loss = (struct xt_loss){
		.count = payload[0],
		.running = { .domain = payload[1] & 0xffff, .vcpu = payload[1] >> 16 },
		.first_tsc = payload[2] | (uint64_t)payload[3] << 32,
		.end_tsc = xt_record_tsc(record),
	};
	return true;
}

uint32_t *xt_loss_encode(uint32_t *record, const struct xt_loss *loss)
{
	const uint32_t untimed[] = {
		LOST_PAYLOAD_WORDS << 28 | XT_EVENT_LOST,
		loss->count,
		loss->running.domain | (uint32_t)loss->running.vcpu << 16,
		(uint32_t)loss->first_tsc,
		loss->first_tsc >> 32,
	};

	return xt_record_copy_with_tsc(record, untimed, loss->end_tsc);
}

bool xt_transition_decode(const uint32_t *record, struct xt_transition *transition)
{
	uint32_t event = xt_header_event(record[0]);

	if ((event & ~RUNSTATE_BITS) != XT_EVENT_RUNSTATE && event != XT_EVENT_STILL_RUNNING)
		return false;
	if (xt_header_payload_words(record[0]) != 1)
		return false;

	/* The halves are the other way round than in a LOST record. */
	uint32_t who = xt_record_payload(record)[0];
	*transition = (struct xt_transition){
		.who = { .domain = who >> 16, .vcpu = who & 0xffff },
		.from = event >> 8 & 3,
		.to = event >> 4 & 3,
	};
	return true;
}

uint32_t *xt_record_copy_with_tsc(uint32_t *out, const uint32_t *record, uint64_t tsc)
{
	uint32_t words = xt_header_payload_words(record[0]);

	out[0] = record[0] | XT_HEADER_HAS_TSC;
	out[1] = (uint32_t)tsc;
	out[2] = tsc >> 32;
	memcpy(out + 3, xt_record_payload(record), words * sizeof(*out));
	return out + 3 + words;
}

/* Returns whether it counts as a record. */
static bool count_framing(const uint32_t *record, struct xt_counts *counts, uint32_t *events)
{
	uint32_t event = xt_header_event(record[0]);
	struct xt_loss loss;

	if (event == XT_EVENT_PADDING || xt_event_is_describing(event))
		return false;
	if (xt_loss_decode(record, &loss)) {
		counts->lost += loss.count;
		counts->gaps += loss.count == 0;
	} else {
		*events |= event | (record[0] == XT_WINDOW_HEADER_WORD ? XT_EVENTS_HAVE_WINDOW : 0);
	}
	return true;
}

uint64_t xt_records_first_tsc(const uint32_t *record, const uint32_t *end)
{
	while (record < end && xt_header_total_words(record[0]) <= (size_t)(end - record)) {
		if (record[0] & XT_HEADER_HAS_TSC)
			return xt_record_tsc(record);
		record += xt_header_total_words(record[0]);
	}
	return 0;
}

size_t xt_counts_records(const uint32_t *records, size_t len, struct xt_counts *counts,
			 uint32_t *events)
{
	const uint32_t *last_timed = NULL;
	size_t words = len / sizeof(*records);
	size_t at = 0;
	uint64_t count = 0;
	uint32_t headers = 0;
	uint32_t rare_events = 0;

	*counts = (struct xt_counts){ 0 };
	while (at < words) {
		uint32_t header = records[at];
		size_t next = at + xt_header_total_words(header);

		if (next > words)
			break;
		if (header & XT_HEADER_HAS_TSC)
			last_timed = records + at;
		if ((header & FRAMING_MASK) == FRAMING_BASE) {
			count += count_framing(records + at, counts, &rare_events);
		} else {
			headers |= header;
			count++;
		}
		at = next;
	}

	counts->records = count;
	if (last_timed) {
		counts->first_tsc = xt_records_first_tsc(records, records + at);
		counts->last_tsc = xt_record_tsc(last_timed);
	}
	if (events)
		*events = xt_header_event(headers) | rare_events;
	return at * sizeof(*records);
}

void xt_counts_add(struct xt_counts *sum, const struct xt_counts *part)
{
	sum->records += part->records;
	sum->lost += part->lost;
	sum->gaps += part->gaps;
	if (!part->last_tsc)
		return;
	sum->first_tsc = sum->last_tsc ? xt_min(sum->first_tsc, part->first_tsc) : part->first_tsc;
	sum->last_tsc = xt_max(sum->last_tsc, part->last_tsc);
}
