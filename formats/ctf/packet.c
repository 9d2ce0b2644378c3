#include "formats/ctf/packet.h"

#include <assert.h>
#include <endian.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "formats/base/io.h"
#include "formats/ctf/tsdl.h"

struct head {
	uint32_t magic;
	uint32_t stream;
	uint32_t content_bits;
	uint32_t packet_bits;
	uint64_t begin_time;
	uint64_t end_time;
	uint64_t number;
	uint64_t discarded;
	uint64_t events_before;
	uint64_t serial;
	uint32_t vcpu;
	uint32_t event_count;
};

struct __attribute__((packed)) event_head {
	uint16_t class;
	uint16_t length;
	uint64_t time;
};

_Static_assert(sizeof(struct head) == XT_PACKET_HEAD_BYTES, "the head has no padding");

static const char up_to_clock[] =
	XT_TSDL_UNSIGNED_TYPES XT_TSDL_TRACE "env {\n\ttracer_name = \"xentrail-agent\";\n};\n\n";

static const char after_clock[] =
	"typealias integer { size = 64; align = 8; signed = false; map = clock.node.value; }"
	" := time_t;\n\n"
	"stream {\n"
	"\tpacket.context := struct {\n"
	"\t\tuint32_t content_size;\n"
	"\t\tuint32_t packet_size;\n"
	"\t\ttime_t timestamp_begin;\n"
	"\t\ttime_t timestamp_end;\n"
	"\t\tuint64_t packet_seq_num;\n"
	"\t\tuint64_t events_discarded;\n"
	"\t\tuint64_t events_before;\n"
	"\t\tuint64_t serial;\n"
	"\t\tuint32_t cpu_id;\n"
	"\t\tuint32_t event_count;\n"
	"\t};\n"
	"\tevent.header := struct {\n"
	"\t\tuint16_t id;\n"
	"\t\tuint16_t length;\n"
	"\t\ttime_t timestamp;\n"
	"\t};\n"
	"};\n";

void xt_packet_encode_head(uint8_t head[XT_PACKET_HEAD_BYTES], const struct xt_packet *packet)
{
	const struct head encoded = {
		.magic = htole32(XT_CTF_PACKET_MAGIC),
		.stream = htole32(packet->stream),
		.content_bits = htole32(8 * packet->bytes),
		.packet_bits = htole32(8 * packet->bytes),
		.begin_time = htole64(packet->begin_time),
		.end_time = htole64(packet->end_time),
		.number = htole64(packet->number),
		.discarded = htole64(packet->discarded),
		.events_before = htole64(packet->events_before),
		.serial = htole64(packet->serial),
		.vcpu = htole32(packet->vcpu),
		.event_count = htole32(packet->event_count),
	};

	memcpy(head, &encoded, sizeof(encoded));
}

int xt_packet_decode_head(const uint8_t head[XT_PACKET_HEAD_BYTES], struct xt_packet *packet,
			  struct xt_error *err)
{
	struct head encoded;

	memcpy(&encoded, head, sizeof(encoded));
	*packet = (struct xt_packet){
		.stream = le32toh(encoded.stream),
		.bytes = le32toh(encoded.packet_bits) / 8,
		.begin_time = le64toh(encoded.begin_time),
		.end_time = le64toh(encoded.end_time),
		.number = le64toh(encoded.number),
		.discarded = le64toh(encoded.discarded),
		.events_before = le64toh(encoded.events_before),
		.serial = le64toh(encoded.serial),
		.vcpu = le32toh(encoded.vcpu),
		.event_count = le32toh(encoded.event_count),
	};
	if (le32toh(encoded.magic) != XT_CTF_PACKET_MAGIC ||
	    encoded.content_bits != encoded.packet_bits || le32toh(encoded.packet_bits) % 8)
		return XT_FAIL(err, EBADMSG, "bad-packet", "a packet has no valid head");
	if (packet->bytes < XT_PACKET_HEAD_BYTES || packet->bytes > XT_PACKET_MAX_BYTES ||
	    packet->event_count >
		    (packet->bytes - XT_PACKET_HEAD_BYTES) / XT_PACKET_EVENT_HEAD_BYTES)
		return XT_FAIL(err, EBADMSG, "bad-packet", "a packet claims %u events in %u bytes",
			       packet->event_count, packet->bytes);
	if (packet->stream >= XT_PACKET_MAX_STREAMS || packet->vcpu >= XT_MAX_VCPUS)
		return XT_FAIL(err, EBADMSG, "bad-packet",
			       "a packet names a stream or vCPU past the limit of %d",
			       XT_MAX_VCPUS);
	if (packet->end_time < packet->begin_time)
		return XT_FAIL(err, EBADMSG, "bad-packet", "a packet ends before it begins");
	return 0;
}

int xt_packet_read_head(int fd, uint64_t offset, struct xt_packet *packet, struct xt_error *err)
{
	uint8_t head[XT_PACKET_HEAD_BYTES];

	if (xt_pread_all(fd, head, sizeof(head), offset))
		return XT_FAIL_ERRNO(err, "bad-spool", "cannot read a packet");
	return xt_packet_decode_head(head, packet, err);
}

void xt_packet_add_event(struct xt_buffer *out, const struct xt_packet_event *event)
{
	const struct event_head head = { htole16(event->class), htole16(event->payload.len),
					 htole64(event->time) };

	assert(event->payload.len <= UINT16_MAX);
	xt_buffer_add(out, &head, sizeof(head));
	xt_buffer_add(out, event->payload.data, event->payload.len);
}

bool xt_packet_take_event(struct xt_span *events, struct xt_packet_event *event)
{
	struct xt_span rest = *events;
	struct event_head head;

	if (!xt_span_take(&rest, &head, sizeof(head)) || le16toh(head.length) > rest.len)
		return false;
	*event = (struct xt_packet_event){ le16toh(head.class),
					   le64toh(head.time),
					   { rest.data, le16toh(head.length) } };
	xt_span_skip(events, sizeof(head) + event->payload.len);
	return true;
}

void xt_packet_declare_trace(struct xt_buffer *out, uint32_t clock_khz, int64_t origin_ns)
{
	uint64_t ns = origin_ns > 0 ? origin_ns : 0;

	xt_buffer_printf(out,
			 "%sclock {\n\tname = node;\n\tfreq = %" PRIu64 ";\n\toffset_s = %" PRIu64
			 ";\n\toffset = %" PRIu64 ";\n\tabsolute = true;\n};\n\n%s",
			 up_to_clock, (uint64_t)clock_khz * 1000, ns / XT_NS_PER_S,
			 ns % XT_NS_PER_S * clock_khz / XT_NS_PER_MS, after_clock);
}

bool xt_packet_parse_stream_name(const char *name, uint32_t *number)
{
	char usual[32];

	if (strncmp(name, XT_STREAM_PREFIX, strlen(XT_STREAM_PREFIX)) != 0)
		return false;
	*number = strtoul(name + strlen(XT_STREAM_PREFIX), NULL, 10);
	snprintf(usual, sizeof(usual), XT_STREAM_PREFIX "%" PRIu32, *number);
	return strcmp(name, usual) == 0;
}
