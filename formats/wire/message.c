#include "formats/wire/message.h"

#include <endian.h>

#include "formats/base/units.h"

struct header {
	uint32_t length;
	uint16_t type;
	uint16_t version;
};

size_t xt_wire_count_missing(struct xt_span in)
{
	struct header header;

	if (!xt_span_take(&in, &header, sizeof(header)))
		return 0;
	return le32toh(header.length) - xt_min(le32toh(header.length), in.len);
}

int xt_wire_take(struct xt_span *in, struct xt_wire_message *message, struct xt_error *err)
{
	struct header header;

	if (in->len < sizeof(header))
		return -EAGAIN;
	memcpy(&header, in->data, sizeof(header));

	uint32_t len = le32toh(header.length);
	unsigned int type = le16toh(header.type);
	unsigned int version = le16toh(header.version);
	if (!type || type >= XT_WIRE_TYPES)
		return XT_FAIL(err, EBADMSG, "bad-message",
			       "it sent a message of the unknown type %u", type);
	if (len > XT_WIRE_MAX_BODY_BYTES)
		return XT_FAIL(err, EBADMSG, "bad-message",
			       "it sent a message of %u bytes, and the limit is %d", len,
			       XT_WIRE_MAX_BODY_BYTES);
	if (version != XT_WIRE_VERSION && type != XT_WIRE_FAILED)
		return XT_FAIL(
			err, EPROTONOSUPPORT, "protocol",
			"it speaks protocol %u, and this program %d; use one release of xentrail on both sides",
			version, XT_WIRE_VERSION);
	if (len > in->len - sizeof(header))
		return -EAGAIN;

	*message = (struct xt_wire_message){ type, { in->data + sizeof(header), len } };
	if (type != XT_WIRE_PACKET && type != XT_WIRE_FRESH && type != XT_WIRE_NEWEST &&
	    type != XT_WIRE_DATA)
		message->item.pairs = (struct xt_buffer){ (uint8_t *)message->body.data, len };
	if (!xt_kv_has_whole_pairs(&message->item))
		return XT_FAIL(err, EBADMSG, "bad-message",
			       "it sent a malformed message of type %u", type);
	xt_span_skip(in, sizeof(header) + len);
	return 0;
}

uint8_t *xt_wire_add_space(struct xt_buffer *out, enum xt_wire_type type, size_t len)
{
	const struct header header = { htole32(len), htole16(type), htole16(XT_WIRE_VERSION) };
	uint8_t *space = xt_buffer_reserve(out, sizeof(header) + len);

	if (!space)
		return NULL;
	out->len += sizeof(header) + len;
	return mempcpy(space, &header, sizeof(header));
}

void xt_wire_add(struct xt_buffer *out, enum xt_wire_type type, struct xt_span body)
{
	uint8_t *space = xt_wire_add_space(out, type, body.len);

	if (space && body.len)
		memcpy(space, body.data, body.len);
}

bool xt_wire_get_time(const struct xt_kv *item, const char *key, uint64_t *time)
{
	return xt_parse_decimal(xt_kv_borrow_text(item, key) ?: "", UINT64_MAX, time);
}

void xt_wire_read_error(const struct xt_kv *item, struct xt_error *err)
{
	const char *tag = xt_kv_borrow_text(item, "tag") ?: "";
	size_t len = strspn(tag, "abcdefghijklmnopqrstuvwxyz0123456789-");

	xt_error_set(err, len && !tag[len] && len < sizeof(err->tag) ? tag : "agent", "%.600s",
		     xt_kv_borrow_text(item, "text") ?: "it gave no reason");
}

bool xt_wire_is_run(const char *text)
{
	return text && strspn(text, "0123456789abcdef") == XT_WIRE_RUN_DIGITS &&
	       !text[XT_WIRE_RUN_DIGITS];
}
