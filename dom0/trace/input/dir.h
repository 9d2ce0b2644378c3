/* The files that a path stands for. */
#pragma once

#include <fcntl.h>

#include "dom0/trace/input/scratch.h"
#include "formats/base/words.h"

/* Returns the text of @path, which is empty if it would be too long. */
const char *xt_path_join(struct xt_path *path, const char *dir, const char *name);

/* Called for each file. It returns 0 to go on. */
typedef int xt_path_visitor(void *context, const char *path, struct xt_error *err);

/*
 * Visit @path or, if it is a folder, its files in the order of their names and numbers. There,
 * hidden files are left out, and any that the visitor finds to be no trace gets a note instead.
 * In an archive that was unpacked into @scratch, which may be NULL, it goes into subfolders too.
 */
int xt_dir_visit(const char *path, xt_path_visitor *visit, void *context,
		 struct xt_scratch *scratch, const struct xt_notes *notes, struct xt_error *err);

/* If @err says that a file is no trace, what it is instead: "empty", say. Else NULL. */
const char *xt_describe_non_trace(const struct xt_error *err);

/* Find @name in @dir, or what gzip, bzip2, xz or zstd has left in its place. */
bool xt_dir_find_capture(const char *dir, const char *name, struct xt_path *path);

/* The same for any file, whose uncompressed name is @plain. */
bool xt_find_maybe_compressed(const char *plain, struct xt_path *path);
