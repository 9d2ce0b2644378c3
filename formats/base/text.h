/* Text that a guest or a file chose, made safe to show. */
#pragma once

#include "formats/base/buffer.h"

enum xt_text_use {
	/* Valid UTF-8 with no control character of any kind: one line on a terminal. */
	XT_TEXT_FOR_TERMINAL,
	/* Valid UTF-8. The JSON writer escapes control characters itself. */
	XT_TEXT_FOR_JSON,
};

/* Append @text to @out, with each byte that @use forbids written as \xNN. */
void xt_text_escape(struct xt_buffer *out, const char *text, size_t len, enum xt_text_use use);

/* The same between double quotes, as a string of JSON or else of C. Neither has a control. */
void xt_text_quote(struct xt_buffer *out, const char *text, size_t len, enum xt_text_use use);

/* Append @text as a terminal would be shown it, in quotes, for a reader that undoes \" and \\. */
void xt_text_add_literal(struct xt_buffer *out, const char *text);

/* Append @text as a cell of CSV, which neither a terminal nor a spreadsheet will obey. */
void xt_text_add_cell(struct xt_buffer *out, const char *text);

/* Append @text for HTML or SVG, where it may stand between tags or in quotes. */
void xt_text_add_markup(struct xt_buffer *out, const char *text);

/* Of UTF-8. */
size_t xt_text_count_characters(const char *text, size_t len);
