/*
 * Templates: the text of a rule, in the language of Python's % operator
 *
 * A template is compiled once into steps, each some literal text and then a field. Python
 * stops at a template's first fault, and the stock tool treats two kinds differently:
 *
 * - After a TypeError, as from a %d with no key, it prints the template itself and then the
 *   dictionary of values. We compile such a template into steps that do that.
 * - Any other kills it. Those are our errors.
 */
#pragma once

#include "formats/base/buffer.h"
#include "formats/base/error.h"
#include "formats/xentrace/template_field.h"

enum {
	XT_TEMPLATE_MAX_LINE_BYTES = 64 * 1024 * 1024,
};

struct xt_template;

/* Neither this nor xt_template_run() puts a place in @err. */
int xt_template_compile(struct xt_span text, struct xt_field_style style, struct xt_template **out,
			struct xt_error *err);
void xt_template_destroy(struct xt_template *template); /* accepts NULL */

/* Append the template's line to @out, or nothing if it fails. */
int xt_template_run(const struct xt_template *template, const struct xt_field_values *values,
		    struct xt_buffer *out, struct xt_error *err);
