/*
 * The id at the start of a rule
 *
 * The stock tool hands it to Python's eval(). We read Python's integer literals, and arithmetic
 * on them in 64 bits, with Python's precedence. Nothing has a name, so nothing can be called.
 */
#pragma once

#include "formats/base/error.h"

/* A lone literal of any size is accepted: past INT64_MAX it gives that. @err gets no place. */
int xt_defs_id_parse(struct xt_span text, int64_t *id, struct xt_error *err);
