/* One foreign trace, through a source plugin, into a spool. */
#pragma once

#include "dom0/trace/foreign/source_plugin.h"
#include "dom0/trace/xen/capture.h"
#include "formats/types/schema_registry.h"

/* What the foreign traces of one command share. Start with no plugin, and XT_FOREIGN_CLASS. */
struct xt_converter {
	const struct xt_capture_options *options;
	struct xt_schema_registry *schemas;
	uint32_t next_id;
	const struct xt_source_plugin *plugin;
};

/* The first call loads the plugin. Close *@out whatever this returns. */
int xt_convert_ctf(struct xt_converter *converter, const char *dir, const char *node,
		   struct xt_capture **out, struct xt_error *err);
