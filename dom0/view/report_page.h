/* Results as one HTML file that needs no server. */
#pragma once

#include "dom0/render/render.h"
#include "dom0/trace/cursor.h"

/* The page has the first @top rows of a ranked table, and a picture of the range of @cursor. */
int xt_render_html(const struct xt_results *results, size_t top, const struct xt_cursor *cursor,
		   struct xt_buffer *out, struct xt_error *err);
