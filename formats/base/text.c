#include "formats/base/text.h"

#include <string.h>

/* The length of the well-formed UTF-8 character at @at, or 0. */
static size_t decode_utf8(const uint8_t *at, size_t available, uint32_t *character)
{
	static const uint32_t least[] = { 0, 0, 0x80, 0x800, 0x10000 };

	*character = at[0];
	if (at[0] < 0x80)
		return 1;

	size_t len = at[0] >= 0xf0 ? 4 : at[0] >= 0xe0 ? 3 : 2;
	if (at[0] < 0xc0 || at[0] >= 0xf8 || len > available)
		return 0;
	*character = at[0] & 0x7fU >> len;
	for (size_t i = 1; i < len; i++) {
		if ((at[i] & 0xc0) != 0x80)
			return 0;
		*character = *character << 6 | (at[i] & 0x3f);
	}

	bool surrogate = *character >= 0xd800 && *character <= 0xdfff;
	return *character < least[len] || *character > 0x10ffff || surrogate ? 0 : len;
}

static bool controls_terminal(uint32_t character)
{
	bool reorders_text = (character >= 0x2028 && character <= 0x202e) ||
			     (character >= 0x2066 && character <= 0x2069);

	return character < 0x20 || (character >= 0x7f && character < 0xa0) || reorders_text;
}

void xt_text_escape(struct xt_buffer *out, const char *text, size_t len, enum xt_text_use use)
{
	const uint8_t *at = (const uint8_t *)text;
	const uint8_t *end = at + len;

	while (at < end) {
		uint32_t character = 0;
		size_t size = decode_utf8(at, end - at, &character);

		if (size && !(use == XT_TEXT_FOR_TERMINAL && controls_terminal(character))) {
			xt_buffer_add(out, at, size);
			at += size;
		} else {
			xt_buffer_printf(out, "\\x%02x", *at++);
		}
	}
}

void xt_text_quote(struct xt_buffer *out, const char *text, size_t len, enum xt_text_use use)
{
	const uint8_t *at = (const uint8_t *)text;
	const uint8_t *end = at + len;

	xt_buffer_add(out, "\"", 1);
	while (at < end) {
		uint32_t character = 0;
		size_t size = decode_utf8(at, end - at, &character);

		if (size && !controls_terminal(character)) {
			xt_buffer_add(out, "\\", character == '"' || character == '\\');
			xt_buffer_add(out, at, size);
		} else if (size && use == XT_TEXT_FOR_JSON) {
			xt_buffer_printf(out, "\\u%04x", character);
		} else {
			xt_buffer_printf(out, "%s\\x%02x", use == XT_TEXT_FOR_JSON ? "\\" : "",
					 *at);
			size = 1;
		}
		at += size;
	}
	xt_buffer_add(out, "\"", 1);
}

void xt_text_add_literal(struct xt_buffer *out, const char *text)
{
	struct xt_buffer safe = { 0 };

	xt_text_escape(&safe, text, strlen(text), XT_TEXT_FOR_TERMINAL);
	xt_buffer_add(out, "\"", 1);
	for (size_t i = 0; i < safe.len; i++) {
		xt_buffer_add(out, "\\", safe.data[i] == '"' || safe.data[i] == '\\');
		xt_buffer_add(out, &safe.data[i], 1);
	}
	xt_buffer_add(out, "\"", 1);
	out->failed |= safe.failed;
	xt_buffer_release(&safe);
}

void xt_text_add_cell(struct xt_buffer *out, const char *text)
{
	bool is_quoted = strpbrk(text, "\",;");
	const char *first = text + strspn(text, " ");

	xt_buffer_add(out, "\"", is_quoted);
	/* A spreadsheet would take it for a formula. */
	xt_buffer_add(out, "'", *first && strchr("=+-@", *first));
	for (;;) {
		size_t len = strcspn(text, "\"");

		xt_text_escape(out, text, len, XT_TEXT_FOR_TERMINAL);
		if (!text[len])
			break;
		xt_buffer_add(out, "\"\"", 2);
		text += len + 1;
	}
	xt_buffer_add(out, "\"", is_quoted);
}

size_t xt_text_count_characters(const char *text, size_t len)
{
	size_t count = 0;

	for (size_t i = 0; i < len; i++)
		count += (text[i] & 0xc0) != 0x80;
	return count;
}

void xt_text_add_markup(struct xt_buffer *out, const char *text)
{
	while (*text) {
		size_t len = strcspn(text, "<>&\"'");

		xt_text_escape(out, text, len, XT_TEXT_FOR_TERMINAL);
		text += len;
		if (*text)
			xt_buffer_printf(out, "&#%d;", *text++);
	}
}
