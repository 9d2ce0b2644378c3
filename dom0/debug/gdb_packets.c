#include "dom0/debug/gdb_packets.h"

#include <stdio.h>

enum {
	CTRL_C = 3,
	ESCAPE = '}',
	ESCAPE_FLIPS = 0x20,
	CHECKSUM_BYTES = 2,
};

static uint8_t sum_of(const uint8_t *bytes, size_t len)
{
	uint8_t sum = 0;

	while (len--)
		sum += *bytes++;
	return sum;
}

enum xt_gdb_input xt_gdb_take(struct xt_buffer *in, struct xt_buffer *body)
{
	size_t start = 0;
	char sum[CHECKSUM_BYTES + 1];

	while (start < in->len && in->data[start] != '$' && in->data[start] != CTRL_C)
		start++;
	xt_buffer_consume(in, start);
	if (in->len && *in->data == CTRL_C) {
		xt_buffer_consume(in, 1);
		return XT_GDB_INTERRUPT;
	}

	const uint8_t *end = in->len ? memchr(in->data, '#', in->len) : NULL;
	if (!end && in->len > XT_GDB_MAX_PACKET_BYTES + 1) {
		in->len = 0;
		return XT_GDB_DAMAGED;
	}
	if (!end || (size_t)(end - in->data) + 1 + CHECKSUM_BYTES > in->len)
		return XT_GDB_NOTHING_YET;
	body->len = 0;
	xt_buffer_add(body, in->data + 1, end - in->data - 1);
	snprintf(sum, sizeof(sum), "%02x", sum_of(body->data, body->len));

	bool is_intact = strncasecmp(sum, (const char *)end + 1, CHECKSUM_BYTES) == 0;
	xt_buffer_consume(in, end - in->data + 1 + CHECKSUM_BYTES);
	return is_intact ? XT_GDB_PACKET : XT_GDB_DAMAGED;
}

void xt_gdb_add_packet(struct xt_buffer *out, struct xt_span body)
{
	xt_buffer_add(out, "$", 1);

	size_t start = out->len;
	for (size_t i = 0; i < body.len; i++) {
		uint8_t byte = body.data[i];

		if (byte && strchr("$#}*", byte))
			xt_buffer_add(out, (uint8_t[]){ ESCAPE, byte ^ ESCAPE_FLIPS }, 2);
		else
			xt_buffer_add(out, &byte, 1);
	}
	if (!out->failed)
		xt_buffer_printf(out, "#%02x", sum_of(out->data + start, out->len - start));
}
