/* Domains as users name them. */
#pragma once

#include "dom0/store/trace.h"

/*
 * @text is a name, a UUID or a number, perhaps after HOST/. Of several that had a name on one host
 * it takes the last, with a note.
 */
int xt_trace_find_domain(const struct xt_trace *trace, const char *text, uint16_t *host,
			 uint16_t *domain, struct xt_error *err);
