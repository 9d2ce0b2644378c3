/*
 * Whether an existing file may be a trace, or a part of one
 *
 * A capture can be packed in any way, or damaged anywhere, so no signature finds them all. Every
 * file therefore counts as one, unless it is empty, text, or known to the caller as something else.
 */
#pragma once

#include "formats/base/buffer.h"

/* Whether a binary file that begins with @start is surely no trace. */
typedef bool xt_export_test(struct xt_span start);

/* @path is a regular file. @is_export may be NULL. */
bool xt_file_may_be_trace(const char *path, xt_export_test *is_export);
