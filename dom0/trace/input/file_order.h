/*
 * File order: a trace's records as they were written, window headers and padding included
 *
 * Like the stock xentrace_format, it goes from record to record and uses the lengths of windows
 * only to warn of damage, so it needs neither a second pass nor a whole window. Reading and taking
 * are apart, so that the caller knows when it may have to wait:
 *
 *   while (xt_file_order_read(order, err) > 0)
 *           while (xt_file_order_take(order, &cpu, &record))
 *                   ...
 */
#pragma once

#include "dom0/trace/input/input_stream.h"
#include "formats/xentrace/format_variant.h"

struct xt_file_order;

/* It borrows its arguments. NULL means no memory. */
struct xt_file_order *xt_file_order_create(struct xt_input_stream *input, const char *name,
					   const struct xt_notes *notes);
void xt_file_order_destroy(struct xt_file_order *order); /* accepts NULL */

/*
 * Read on, once every record has been taken. Returns 1 if there may be more to take; 0 at the
 * end, with a note if the trace was empty or cut; or a negative errno. After -EINTR it may be
 * called again.
 */
int xt_file_order_read(struct xt_file_order *order, struct xt_error *err);

/* The next whole record among what has been read, if there is one. It never waits. */
bool xt_file_order_take(struct xt_file_order *order, uint32_t *cpu, struct xt_plain_record *record);
