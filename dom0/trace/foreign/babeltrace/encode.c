/* An event's fields, as the bytes that its shape lays out. */
#include "dom0/trace/foreign/babeltrace/shape.h"

static void put_field(struct xt_ctf_payload *payload, const struct xt_ctf_shape *shape,
		      const bt_field *field);

static void put_number(struct xt_ctf_payload *payload, uint64_t number, size_t bytes)
{
	for (size_t i = 0; i < bytes; i++)
		payload->bytes[payload->len++] = (uint8_t)(number >> 8 * i);
}

static void put_float(struct xt_ctf_payload *payload, float real)
{
	uint32_t bits = 0;

	memcpy(&bits, &real, sizeof(bits));
	put_number(payload, bits, sizeof(bits));
}

static void put_double(struct xt_ctf_payload *payload, double real)
{
	uint64_t bits = 0;

	memcpy(&bits, &real, sizeof(bits));
	put_number(payload, bits, sizeof(bits));
}

static void put_string(struct xt_ctf_payload *payload, const char *text)
{
	size_t len = strnlen(text, payload->spare_bytes);

	payload->was_shortened |= text[len] != '\0';
	/* Do not cut a character of UTF-8 in two. */
	for (int back = 0; back < 3 && len && (text[len] & 0xc0) == 0x80; back++)
		len--;
	memcpy(payload->bytes + payload->len, text, len);
	payload->len += len;
	payload->spare_bytes -= len;
	put_number(payload, 0, 1);
}

static void put_list(struct xt_ctf_payload *payload, const struct xt_ctf_shape *shape,
		     const bt_field *list)
{
	uint64_t count = bt_field_array_get_length(list);

	if (shape->kind == XT_CTF_COUNTED_LIST) {
		uint64_t most = payload->spare_bytes / shape->parts->reserved_bytes;

		payload->was_shortened |= count > most;
		count = xt_min(count, most);
		payload->spare_bytes -= count * shape->parts->reserved_bytes;
		put_number(payload, count, XT_CTF_COUNT_BYTES);
	}
	for (uint64_t i = 0; i < count; i++)
		put_field(payload, shape->parts,
			  bt_field_array_borrow_element_field_by_index_const(list, i));
}

static void put_members(struct xt_ctf_payload *payload, const struct xt_ctf_shape *shape,
			const bt_field *structure)
{
	for (size_t i = 0; i < shape->part_count; i++)
		put_field(payload, &shape->parts[i],
			  bt_field_structure_borrow_member_field_by_index_const(structure, i));
}

static void put_variant(struct xt_ctf_payload *payload, const struct xt_ctf_shape *shape,
			const bt_field *variant)
{
	uint64_t option = bt_field_variant_get_selected_option_index(variant);

	put_number(payload, option, XT_CTF_COUNT_BYTES);
	put_field(payload, &shape->parts[option],
		  bt_field_variant_borrow_selected_option_field_const(variant));
}

static void put_field(struct xt_ctf_payload *payload, const struct xt_ctf_shape *shape,
		      const bt_field *field)
{
	switch (shape->kind) {
	case XT_CTF_NOTHING:
		put_number(payload, 0, shape->reserved_bytes);
		break;
	case XT_CTF_UNSIGNED:
		put_number(payload, bt_field_integer_unsigned_get_value(field),
			   shape->reserved_bytes);
		break;
	case XT_CTF_SIGNED:
		put_number(payload, bt_field_integer_signed_get_value(field),
			   shape->reserved_bytes);
		break;
	case XT_CTF_BOOLEAN:
		put_number(payload, bt_field_bool_get_value(field) != 0, shape->reserved_bytes);
		break;
	case XT_CTF_BIT_ARRAY:
		put_number(payload, bt_field_bit_array_get_value_as_integer(field),
			   shape->reserved_bytes);
		break;
	case XT_CTF_FLOAT:
		put_float(payload, bt_field_real_single_precision_get_value(field));
		break;
	case XT_CTF_DOUBLE:
		put_double(payload, bt_field_real_double_precision_get_value(field));
		break;
	case XT_CTF_STRING:
		put_string(payload, bt_field_string_get_value(field));
		break;
	case XT_CTF_STRUCTURE:
		put_members(payload, shape, field);
		break;
	case XT_CTF_VARIANT:
		put_variant(payload, shape, field);
		break;
	case XT_CTF_FIXED_LIST:
	case XT_CTF_COUNTED_LIST:
		put_list(payload, shape, field);
		break;
	}
}

const bt_packet *xt_ctf_borrow_packet(const bt_event *event)
{
	const bt_stream *stream = bt_event_borrow_stream_const(event);

	return bt_stream_class_supports_packets(bt_stream_borrow_class_const(stream))
		       ? bt_event_borrow_packet_const(event)
		       : NULL;
}

void xt_ctf_encode(const struct xt_ctf_event_shape *shape, const bt_event *event,
		   struct xt_ctf_payload *payload)
{
	const bt_packet *packet = xt_ctf_borrow_packet(event);
	const bt_field *roots[XT_CTF_ROOT_COUNT] = {
		packet ? bt_packet_borrow_context_field_const(packet) : NULL,
		bt_event_borrow_common_context_field_const(event),
		bt_event_borrow_specific_context_field_const(event),
		bt_event_borrow_payload_field_const(event),
	};

	payload->len = 0;
	payload->was_shortened = false;
	payload->spare_bytes = sizeof(payload->bytes);
	for (size_t i = 0; i < XT_CTF_ROOT_COUNT; i++)
		payload->spare_bytes -= shape->roots[i].reserved_bytes;
	for (size_t i = 0; i < XT_CTF_ROOT_COUNT; i++)
		put_members(payload, &shape->roots[i], roots[i]);
}
