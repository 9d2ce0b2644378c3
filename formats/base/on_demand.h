/* Libraries that are loaded only by the commands which need them. */
#pragma once

#include <dlfcn.h>
#include <stdbool.h>
#include <stddef.h>

#define XT_FUNCTION_POINTER(function) __typeof__(function) *(function);

/* After the first that is missing it looks for no more, so dlerror() still names that one. */
static inline void *xt_find_function(void *library, const char *name, bool *has_all)
{
	void *function = *has_all ? dlsym(library, name) : NULL;

	*has_all = function;
	return function;
}
