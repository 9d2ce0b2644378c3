/* Loading descriptions from XML. An error names the file and the line. */
#pragma once

#include "formats/types/schema_registry.h"

/* Add one set to @schemas, whose types it may use. A failure leaves @schemas as it was. */
int xt_schema_registry_load_file(struct xt_schema_registry *schemas, const char *path,
				 struct xt_error *err);
int xt_schema_registry_load(struct xt_schema_registry *schemas, const char *name,
			    struct xt_span xml, struct xt_error *err);
