#include "dom0/store/folder.h"

#include <dirent.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static int is_visible(const struct dirent *entry)
{
	return entry->d_name[0] != '.';
}

/* Returns 1 for a trace, 0 for anything else, or an error. */
static int visit_entry(const char *path, xt_path_visitor *visit, void *context,
		       const struct xt_notes *notes, struct xt_error *err)
{
	struct stat file;

	if (stat(path, &file) == 0 && !S_ISREG(file.st_mode)) {
		xt_note(notes, "passed-over", "%s is not a file, and is left out", path);
		return 0;
	}

	int result = visit(context, path, err);
	if (result == 0)
		return 1;
	if (strcmp(err->tag, "not-a-trace") != 0 && strcmp(err->tag, "empty") != 0)
		return result;
	xt_note(notes, "passed-over", "%s is %s, and is left out", path,
		strcmp(err->tag, "empty") == 0 ? "empty" : "not a trace");
	return 0;
}

int xt_folder_visit(const char *path, xt_path_visitor *visit, void *context,
		    const struct xt_notes *notes, struct xt_error *err)
{
	struct dirent **entries = NULL;
	struct stat file;
	bool has_trace = false;
	int result = 0;

	if (strcmp(path, "-") == 0 || stat(path, &file) || !S_ISDIR(file.st_mode))
		return visit(context, path, err);

	int count = scandir(path, &entries, is_visible, versionsort);
	if (count < 0)
		return XT_FAIL_ERRNO(err, "cannot-open", "cannot list %s", path);
	for (int i = 0; i < count; i++) {
		char inside[PATH_MAX + NAME_MAX + 2];

		snprintf(inside, sizeof(inside), "%s%s%s", path,
			 path[strlen(path) - 1] == '/' ? "" : "/", entries[i]->d_name);
		if (result >= 0)
			result = visit_entry(inside, visit, context, notes, err);
		has_trace |= result == 1;
		free(entries[i]);
	}
	free(entries);
	if (result >= 0 && !has_trace)
		return XT_FAIL(err, ENOENT, "not-a-trace",
			       "the folder %s has no capture in it; name a capture file", path);
	return result < 0 ? result : 0;
}
