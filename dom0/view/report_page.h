/* Results as one HTML file that needs no server. */
#pragma once

#include "dom0/render/render.h"
#include "dom0/trace/cursor.h"
#include "formats/base/destination.h"

/*
 * The page has the first @top rows of a ranked table, and a picture of the range of @cursor. A NULL
 * @path is stdout.
 */
int xt_write_report_page(const struct xt_results *results, size_t top,
			 const struct xt_cursor *cursor, const char *path,
			 const struct xt_overwrite *rule, struct xt_error *err);
