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
