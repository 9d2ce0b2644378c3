/* A plugin with tracepoints of its own. */
#include "plugin.h"

void call(uint32_t n);

void call(uint32_t n)
{
	trace_plugin_call(n);
}
