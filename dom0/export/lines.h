/* Events as lines of text, JSON or CSV. docs/reading.md has the columns and keys. */
#pragma once

#include "dom0/analysis/interpreter.h"
#include "dom0/export/line_style.h"

/* It belongs to one thread. */
struct xt_liner;

/* It borrows its arguments. NULL means no memory. */
struct xt_liner *xt_liner_create(const struct xt_trace *trace, const struct xt_lexicon *lexicon,
				 enum xt_line_style style);
void xt_liner_destroy(struct xt_liner *liner); /* accepts NULL */

/* What comes before the first line; often nothing. */
const char *xt_lines_borrow_heading(enum xt_line_style style);

/* Append one line. For want of memory it sets out->failed. */
void xt_liner_add(struct xt_liner *liner, const struct xt_event *event, struct xt_buffer *out);

void xt_liner_add_shortfalls(const struct xt_liner *liner, struct xt_shortfalls *sum);
