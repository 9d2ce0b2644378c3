#include "formats/wire/halt.h"

#include <stdio.h>
#include <stdlib.h>

int xt_user_key_parse(const char *text, struct xt_user_key *by, struct xt_error *err)
{
	static const char *const words[] = { "tag", "uid", "peer" };
	struct xt_probe probe;
	char as_probe[256];

	for (size_t kind = 0; kind < XT_COUNT(words); kind++) {
		*by = (struct xt_user_key){ kind };
		if (strcasecmp(text, words[kind]) == 0)
			return 0;
	}
	if (!strcasestr(text, "arg") || strpbrk(text, ",/") || strlen(text) > sizeof(as_probe) / 2)
		return XT_FAIL(
			err, EINVAL, "bad-by",
			"\"%.60s\" is no way to tell users apart; give tag, uid, peer, or a value such as arg0:string",
			text);
	snprintf(as_probe, sizeof(as_probe), "uprobe:file:function(user=%s)", text);
	if (xt_probe_parse(as_probe, &probe, err))
		return -EINVAL;
	*by = (struct xt_user_key){ XT_BY_ARGUMENT, probe.arguments[0] };
	/* The upper half of a register that holds an int may be anything. */
	if (!by->argument.type)
		return XT_FAIL(err, EINVAL, "bad-by",
			       "give the value's type, as in %s:string or %s:u32", text, text);
	return 0;
}

void xt_hex_add(struct xt_buffer *out, const void *bytes, size_t len)
{
	static const char digits[] = "0123456789abcdef";

	for (const uint8_t *at = bytes; len; at++, len--)
		xt_buffer_add(out, (char[]){ digits[*at / 16], digits[*at % 16] }, 2);
}

bool xt_hex_parse(struct xt_buffer *out, const char *digits)
{
	size_t len = strspn(digits, "0123456789abcdefABCDEF");

	if (digits[len] || len % 2)
		return false;
	for (size_t i = 0; i < len; i += 2) {
		uint8_t byte = strtoul((char[]){ digits[i], digits[i + 1], 0 }, NULL, 16);

		xt_buffer_add(out, &byte, 1);
	}
	return !out->failed;
}

void xt_kv_add_hex(struct xt_kv *item, const char *key, const void *bytes, size_t len)
{
	struct xt_buffer digits = { 0 };

	xt_hex_add(&digits, bytes, len);
	xt_kv_add_text(item, key, xt_buffer_borrow_text(&digits));
	item->pairs.failed |= digits.failed;
	xt_buffer_release(&digits);
}
