/* Spelling values out, as text for people and as JSON. Both are appended to @out. */
#pragma once

#include "formats/base/buffer.h"
#include "formats/types/values.h"

/* Gives a text for a domain's id, or NULL. */
struct xt_domain_namer {
	const char *(*borrow)(const void *context, uint64_t domain);
	const void *context;
};

/* ` op=vcpu_op took=1.25ms who={domain=web vcpu=0}`. The namer's texts must be safe to show. */
void xt_values_format_text(const struct xt_values *values, const struct xt_domain_namer *namer,
			   struct xt_buffer *out);

/* `{"op":"vcpu_op","took":1250000,"who":{"domain":1,"vcpu":0}}`; in CSV, with each quote twice. */
void xt_values_format_json(const struct xt_values *values, bool is_in_csv, struct xt_buffer *out);
