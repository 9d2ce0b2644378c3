#include "guest-agent/agent/source.h"

extern const struct xt_source_ops xt_programs_source, xt_tracefs_source, xt_sockets_source;

/* Programs start first: that may wait for one, and the others' buffers would fill meanwhile. */
const struct xt_source_ops *const xt_source_table[] = {
	&xt_programs_source,
	&xt_tracefs_source,
	&xt_sockets_source,
	NULL,
};
