/*
 * Formatting: records to stdout, by the rules of a DEFS file
 *
 * Each function that fails has first written the lines that came before the failure. Once a run
 * has ended early, further records and files are passed over.
 */
#pragma once

#include <signal.h>

#include "formats/base/error.h"
#include "formats/xentrace/format_variant.h"

struct xt_cursor;
struct xt_formatting;

/* The value of -c: an integer as Python's int() reads it, and perhaps a decimal fraction. */
int xt_formatting_parse_mhz(const char *text, double *mhz, struct xt_error *err);

/*
 * It borrows @defs_path. With an @mhz other than 0, tsc is in seconds. If the file
 * cannot be had, the tag is "cannot-open" or "cannot-read", and the result is the system's errno.
 */
int xt_formatting_open(const char *defs_path, double mhz, struct xt_notes notes,
		       struct xt_formatting **out, struct xt_error *err);
void xt_formatting_close(struct xt_formatting *formatting); /* accepts NULL */

/* End between two records once *@stop is set. Its signal's handler must not have SA_RESTART. */
void xt_formatting_watch(struct xt_formatting *formatting, const volatile sig_atomic_t *stop);

int xt_formatting_add(struct xt_formatting *formatting, uint32_t cpu,
		      const struct xt_plain_record *record, struct xt_error *err);

/*
 * Add the records of @path, or of stdin for "-", in file order. Each CPU's time carries over from
 * the file before, as if they were joined; but each file has its own form, and whole records.
 */
int xt_formatting_add_file(struct xt_formatting *formatting, const char *path,
			   struct xt_error *err);

/* The same for a file, or for each file of a folder. */
int xt_formatting_add_path(struct xt_formatting *formatting, const char *path,
			   struct xt_error *err);

/* Add Xen's records in time order, and finish. */
int xt_formatting_add_sorted(struct xt_formatting *formatting, struct xt_cursor *cursor,
			     struct xt_error *err);

/* True after a stop, after stdout's reader has left, or where the stock tool would end. */
bool xt_formatting_has_ended(const struct xt_formatting *formatting);

/* Write what is still held. */
int xt_formatting_finish(struct xt_formatting *formatting, struct xt_error *err);
