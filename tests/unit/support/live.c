#include "tests/unit/support/live.h"

#include "formats/ctf/class.h"
#include "formats/ctf/packet.h"
#include "tests/unit/support/testing.h"

struct made_record make_record(uint64_t tsc, uint32_t event, uint32_t word)
{
	return (struct made_record){ { XT_HEADER_HAS_TSC | 1 << 28 | event, tsc, tsc >> 32, word },
				     4 * sizeof(word) };
}

struct made_record make_change(uint64_t tsc, struct xt_vcpu_id who, enum xt_runstate from,
			       enum xt_runstate to)
{
	return make_record(tsc, XT_EVENT_RUNSTATE | from << 8 | to << 4,
			   (uint32_t)who.domain << 16 | who.vcpu);
}

struct made_record make_loss(uint64_t first_tsc, uint64_t end_tsc, uint32_t count)
{
	struct made_record made = { .len = XT_LOST_RECORD_BYTES };

	xt_loss_encode(made.words,
		       &(struct xt_loss){ count, { XT_DOMAIN_UNKNOWN, 0 }, first_tsc, end_tsc });
	return made;
}

struct xt_buffer describe_sized_event(const char *name)
{
	struct xt_buffer xml = { 0 };
	struct xt_arena arena = { 0 };
	struct xt_class class;
	struct xt_error err;

	assert_int_equal(xt_class_parse(&class, &arena, 0, name, "size:u32", &err), 0);
	xt_buffer_printf(&xml, XT_CLASS_XML_BEGIN);
	xt_class_describe(&xml, &class);
	xt_arena_release(&arena);
	xt_buffer_printf(&xml, XT_CLASS_XML_END);
	return xml;
}

struct xt_buffer make_sized_packet(uint64_t number, uint64_t time, uint32_t size)
{
	struct xt_packet head = {
		.bytes = XT_PACKET_HEAD_BYTES + XT_PACKET_EVENT_HEAD_BYTES + sizeof(size),
		.begin_time = time,
		.end_time = time,
		.number = number,
		.events_before = number,
		.serial = number,
		.event_count = 1,
	};
	uint8_t encoded[XT_PACKET_HEAD_BYTES];
	struct xt_buffer packet = { 0 };

	xt_packet_encode_head(encoded, &head);
	xt_buffer_add(&packet, encoded, sizeof(encoded));
	xt_packet_add_event(
		&packet, &(struct xt_packet_event){ 0, time, { (uint8_t *)&size, sizeof(size) } });
	return packet;
}
