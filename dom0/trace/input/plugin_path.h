/* Where plugins of any kind are looked for, and which files may be loaded. */
#pragma once

#include <limits.h>

#include "formats/base/error.h"

struct xt_path {
	char text[PATH_MAX];
};

/* Step through the folders of the search path: start with *@position at 0. */
bool xt_plugin_next_dir(size_t *position, struct xt_path *dir);

/* Refuse a file that somebody else could have written. */
int xt_plugin_check_owner(const char *path, struct xt_error *err);

/* Refuse @path, or any other plugin, if the program is static. */
int xt_plugin_check_loader(const char *path, struct xt_error *err);

/* Both checks, and dlopen() with these further @flags. */
int xt_plugin_open(const char *path, int flags, void **library, struct xt_error *err);
