/* The files that a path stands for. */
#pragma once

#include "formats/base/error.h"

/* Called for each file. It returns 0 to go on. */
typedef int xt_path_visitor(void *context, const char *path, struct xt_error *err);

/*
 * Visit @path or, if it is a folder, its files in the order of their names and numbers. There,
 * hidden files are left out, and any that the visitor finds to be no trace gets a note instead.
 */
int xt_folder_visit(const char *path, xt_path_visitor *visit, void *context,
		    const struct xt_notes *notes, struct xt_error *err);
