/* Libraries that are loaded only by the commands which need them. */
#pragma once

#include <dlfcn.h>
#include <stdbool.h>
#include <stddef.h>

#define XT_FUNCTION_POINTER(function) __typeof__(function) *(function);

/* It stops looking after the first missing function, so that dlerror() still names that one. */
static inline void *xt_find_function(void *library, const char *name, bool *has_all)
{
	void *function = *has_all ? dlsym(library, name) : NULL;

	*has_all = function;
	return function;
}
