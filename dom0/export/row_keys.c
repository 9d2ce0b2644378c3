#include "dom0/export/row_keys.h"

static uint64_t mix(uint64_t hash, uint64_t number)
{
	hash = (hash ^ number) * 0x9e3779b97f4a7c15;
	return hash ^ hash >> 32;
}

static uint64_t mix_bytes(uint64_t hash, struct xt_span bytes)
{
	for (size_t i = 0; i < bytes.len; i++)
		hash = mix(hash, bytes.data[i]);
	return mix(hash, 0);
}

/* @text may be NULL. */
static uint64_t mix_text(uint64_t hash, const char *text)
{
	return mix_bytes(hash, (struct xt_span){ (const uint8_t *)text, text ? strlen(text) : 0 });
}

uint64_t xt_key_of_boot(const struct xt_capture *capture)
{
	const struct xt_description *description = &capture->scan.description;
	const char *boot = xt_description_borrow_text(description, "host", "boot");
	const char *time = xt_description_borrow_text(description, "host", "time");
	uint64_t hash = mix_text(1, xt_description_borrow_text(description, "host", "name"));

	if (boot || time)
		return mix_text(hash, boot ?: time);
	return mix(hash, capture->scan.facts.tally.first_tsc);
}

/* Hash Xen's record by its raw words. Its decoded fields depend on what is known of the host. */
static uint64_t digest_record(const struct xt_event *event)
{
	const uint32_t *payload = xt_record_payload(event->record);
	/* A record is given a TSC of its own where the one before it is filtered out. */
	uint64_t hash = mix(mix(1, event->cpu), event->record[0] & ~XT_HEADER_HAS_TSC);

	for (size_t i = 0; i < xt_header_payload_words(event->record[0]); i++)
		hash = mix(hash, payload[i]);
	return hash;
}

/*
 * Hash a CTF record by its name and fields, since its id depends on what else is read. A loss's
 * times depend on the clock map, so only its count is used.
 */
static uint64_t digest_fields(const struct xt_trace *trace, const struct xt_event *event,
			      const struct xt_event_type_ref *type_ref, struct xt_span fields)
{
	uint64_t hash = mix_text(mix_text(2, xt_trace_borrow_node(trace, event)), type_ref->name);
	struct xt_loss loss;

	hash = mix(hash, event->node ? (uint32_t)event->running.domain << 16 | event->running.vcpu
				     : event->cpu);
	return xt_event_get_loss(event, &loss) ? mix(hash, loss.count) : mix_bytes(hash, fields);
}

struct xt_event_key xt_key_of_event(struct xt_repeats *repeats, const struct xt_trace *trace,
				    const struct xt_event *event,
				    const struct xt_event_type_ref *type_ref, struct xt_span fields)
{
	uint64_t stamp = event->node ? event->ctf->node_time : event->tsc;
	uint64_t digest =
		event->ctf ? digest_fields(trace, event, type_ref, fields) : digest_record(event);
	struct xt_repeat *place = &repeats->places[digest >> (64 - XT_REPEAT_BITS)];

	if (place->time != event->time)
		*place = (struct xt_repeat){ event->time };
	return (struct xt_event_key){ stamp, mix(digest, place->count++) };
}
