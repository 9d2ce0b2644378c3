/* What can be made from descriptions. Each appends to @out, and sets out->failed for no memory. */
#pragma once

#include "formats/base/buffer.h"
#include "formats/types/decoder.h"

/* C source that defines xt_xen_events as all the sets of @schemas. */
void xt_gen_tables(const struct xt_schema_registry *schemas, struct xt_buffer *out);

/* A DEFS file, with the fields that are sure to be there on @platform. */
void xt_gen_defs(const struct xt_schema_registry *schemas, const struct xt_platform *platform,
		 struct xt_buffer *out);

/* Markdown. */
void xt_gen_reference(const struct xt_schema_registry *schemas, struct xt_buffer *out);

/* A C header with a tracepoint for each event. @prefix, a name in C, begins its types' names. */
int xt_gen_header(const struct xt_schema_registry *schemas, const char *prefix,
		  struct xt_buffer *out, struct xt_error *err);
