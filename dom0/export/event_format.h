/* Events as lines of text, JSON or CSV. docs/reading.md has the columns and keys. */
#pragma once

#include "dom0/export/line_style.h"
#include "dom0/trace/event_decoder.h"

/* It belongs to one thread. */
struct xt_event_format;

/* It borrows its arguments. NULL means no memory. */
struct xt_event_format *xt_event_format_create(const struct xt_trace *trace,
					       const struct xt_schema_registry *schemas,
					       enum xt_line_style style);
void xt_event_format_destroy(struct xt_event_format *formatter); /* accepts NULL */

/* What comes before the first line; often nothing. */
const char *xt_lines_borrow_heading(enum xt_line_style style);

/* Append one line. If memory runs out, it sets out->failed. */
void xt_event_format_add(struct xt_event_format *formatter, const struct xt_event *event,
			 struct xt_buffer *out);

void xt_event_format_add_decode_stats(const struct xt_event_format *formatter,
				      struct xt_decode_stats *sum);
