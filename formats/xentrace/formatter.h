/*
 * The formatter: records in, the lines of the stock xentrace_format out
 *
 * It holds what that tool remembers from one record to the next, and repeats its quirks,
 * which xentrace_format(1) lists.
 */
#pragma once

#include "formats/base/buffer.h"
#include "formats/xentrace/defs.h"
#include "formats/xentrace/format_variant.h"

enum {
	/* How many CPUs may have numbers from XT_MAX_CPUS up, which only damage brings about. */
	XT_FORMATTER_MAX_STRAY_CPUS = 65536,
	/* The stock tool ends its run at this record, without a word. */
	XT_FORMATTER_ENDED = 1,
};

struct xt_formatter;

/* It borrows @defs. With an @mhz other than 0, tsc is in seconds. NULL means no memory. */
struct xt_formatter *xt_formatter_create(const struct xt_defs *defs, double mhz,
					 bool is_for_terminal);
void xt_formatter_destroy(struct xt_formatter *formatter); /* accepts NULL */

/*
 * Append the lines for one record to @out. Returns 0; or, with the reason in @err, a negative
 * errno or XT_FORMATTER_ENDED. A faulty template is an error only once a record needs it.
 */
int xt_formatter_add(struct xt_formatter *formatter, uint32_t cpu,
		     const struct xt_plain_record *record, struct xt_buffer *out,
		     struct xt_error *err);
