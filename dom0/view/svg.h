/* The lanes of CPUs and vCPUs as SVG, with a legend. page/report.css has its classes. */
#pragma once

#include "dom0/trace/cursor.h"

/* Append the picture of the range of @cursor. */
int xt_svg(const struct xt_cursor *cursor, struct xt_buffer *out, struct xt_error *err);
