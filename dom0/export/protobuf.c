#include "dom0/export/protobuf.h"

#include <endian.h>

enum wire_type {
	WIRE_VARINT,
	WIRE_64_BITS,
	WIRE_WITH_LENGTH,
};

enum {
	VARINT_SPACE = 10,
	MORE_FOLLOWS = 0x80,
};

static size_t put_varint(uint8_t *at, uint64_t number)
{
	size_t len = 0;

	for (; number >= MORE_FOLLOWS; number >>= 7)
		at[len++] = number | MORE_FOLLOWS;
	at[len++] = number;
	return len;
}

static void add_varint(struct xt_buffer *out, uint64_t number)
{
	uint8_t *at = xt_buffer_reserve(out, VARINT_SPACE);

	if (at)
		out->len += put_varint(at, number);
}

void xt_protobuf_add_number(struct xt_buffer *out, uint32_t field, uint64_t number)
{
	add_varint(out, field << 3 | WIRE_VARINT);
	add_varint(out, number);
}

void xt_protobuf_add_fixed64(struct xt_buffer *out, uint32_t field, uint64_t number)
{
	uint64_t bits = htole64(number);

	add_varint(out, field << 3 | WIRE_64_BITS);
	xt_buffer_add(out, &bits, sizeof(bits));
}

void xt_protobuf_add_double(struct xt_buffer *out, uint32_t field, double real)
{
	uint64_t bits = 0;

	memcpy(&bits, &real, sizeof(bits));
	xt_protobuf_add_fixed64(out, field, bits);
}

/* Nearly every length takes one byte, so that is what is left for it. */
size_t xt_protobuf_begin(struct xt_buffer *out, uint32_t field)
{
	add_varint(out, field << 3 | WIRE_WITH_LENGTH);
	add_varint(out, 0);
	return out->len;
}

void xt_protobuf_end(struct xt_buffer *out, size_t start)
{
	size_t len = out->len - start;
	uint8_t length[VARINT_SPACE];

	if (!xt_buffer_reserve(out, VARINT_SPACE))
		return;
	if (len < MORE_FOLLOWS) {
		out->data[start - 1] = len;
		return;
	}

	size_t extra = put_varint(length, len) - 1;
	memmove(out->data + start + extra, out->data + start, len);
	memcpy(out->data + start - 1, length, extra + 1);
	out->len += extra;
}
