/* Taking bytes from the front of a span. Each that returns false leaves the span as it was. */
#pragma once

#include <string.h>

#include "formats/base/common.h"

static inline bool xt_span_skip(struct xt_span *span, size_t len)
{
	if (len > span->len)
		return false;
	span->data += len;
	span->len -= len;
	return true;
}

static inline bool xt_span_take(struct xt_span *span, void *value, size_t len)
{
	return xt_span_skip(span, len) && memcpy(value, span->data - len, len);
}

static inline bool xt_span_starts_with(struct xt_span span, const char *prefix)
{
	return span.len >= strlen(prefix) && memcmp(span.data, prefix, strlen(prefix)) == 0;
}

static inline bool xt_span_skip_prefix(struct xt_span *span, const char *prefix)
{
	return xt_span_starts_with(*span, prefix) && xt_span_skip(span, strlen(prefix));
}
