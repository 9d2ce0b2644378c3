/* A xenstore that is lines of "PATH=VALUE", in place of dom0/xen/xenstore.c. One file may include
 * it. */
#pragma once

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "dom0/xen/xenstore.h"

char *xt_xenstore_read(struct xt_xenstore *store, const char *path_format, ...)
{
	char key[300] = "\n";
	va_list arguments;

	va_start(arguments, path_format);
	vsnprintf(key + 1, sizeof(key) - 2, path_format, arguments);
	va_end(arguments);
	key[strlen(key)] = '=';

	const char *line = strstr((const char *)store, key);
	return line ? strndup(line + strlen(key), strcspn(line + strlen(key), "\n")) : NULL;
}

/* A folder's own value lists its names, with spaces between. */
char **xt_xenstore_list(struct xt_xenstore *store, const char *path, unsigned int *count)
{
	char *text = xt_xenstore_read(store, "%s", path);
	size_t size = text ? strlen(text) + 1 : 0;
	char **names = text ? malloc(size * (sizeof(char *) + 1)) : NULL;
	char *rest = names ? memcpy(names + size, text, size) : NULL;

	for (*count = 0; rest; ++*count)
		names[*count] = strsep(&rest, " ");
	free(text);
	return names;
}
