#include "dom0/export/destination.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* It follows a link, which rename() would replace. */
static int choose_paths(struct xt_destination *destination, const char *path, char **pattern,
			struct xt_error *err)
{
	destination->path = realpath(path, NULL) ?: strdup(path);
	if (!destination->path)
		return XT_FAIL_MEMORY(err);
	for (size_t len = strlen(destination->path);
	     destination->is_folder && len > 1 && destination->path[len - 1] == '/'; len--)
		destination->path[len - 1] = '\0';
	if (asprintf(pattern, "%s.partial-XXXXXX", destination->path) < 0)
		return XT_FAIL_MEMORY(err);
	return 0;
}

static int create_partial(struct xt_destination *destination, const char *path,
			  struct xt_error *err)
{
	char *pattern = NULL;

	int result = choose_paths(destination, path, &pattern, err);
	if (result)
		return result;

	if (!destination->is_folder)
		destination->fd = mkostemp(pattern, O_CLOEXEC);
	else if (mkdtemp(pattern))
		destination->fd = open(pattern, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (destination->fd < 0) {
		result = XT_FAIL_ERRNO(err, "cannot-create", "cannot create %s", path);
		free(pattern);
		return result;
	}
	destination->partial_path = pattern;
	return 0;
}

int xt_destination_open_file(struct xt_destination *destination, const char *path,
			     struct xt_error *err)
{
	struct stat old;

	*destination = (struct xt_destination){ .fd = path ? -1 : STDOUT_FILENO };
	if (!path)
		return 0;
	if (stat(path, &old) || S_ISREG(old.st_mode))
		return create_partial(destination, path, err);

	destination->path = strdup(path);
	if (!destination->path)
		return XT_FAIL_MEMORY(err);
	destination->fd = open(path, O_WRONLY | O_NOCTTY | O_CLOEXEC);
	return destination->fd < 0 ? XT_FAIL_ERRNO(err, "cannot-create", "cannot write to %s", path)
				   : 0;
}

static const char *next_name(DIR *folder)
{
	for (const struct dirent *entry; (entry = readdir(folder));) {
		if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
			return entry->d_name;
	}
	return NULL;
}

static bool is_empty_folder(const char *path)
{
	DIR *folder = opendir(path);
	if (!folder)
		return false;

	bool is_empty = !next_name(folder);
	closedir(folder);
	return is_empty;
}

int xt_destination_open_folder(struct xt_destination *destination, const char *path,
			       struct xt_error *err)
{
	*destination = (struct xt_destination){ .fd = -1, .is_folder = true };
	if (access(path, F_OK) == 0 && !is_empty_folder(path))
		return XT_FAIL(err, EEXIST, "output-exists",
			       "%s exists, and is not an empty folder; remove it, or name another",
			       path);
	return create_partial(destination, path, err);
}

static void remove_partial(const struct xt_destination *destination)
{
	DIR *folder = destination->is_folder ? opendir(destination->partial_path) : NULL;

	if (folder) {
		for (const char *name; (name = next_name(folder));)
			unlinkat(dirfd(folder), name, 0);
		closedir(folder);
	}
	remove(destination->partial_path);
}

int xt_destination_finish(struct xt_destination *destination, int result, struct xt_error *err)
{
	const char *path = destination->path;

	/* A network file system may report a full disk only now. */
	if (path && destination->fd >= 0 && close(destination->fd) && result == 0)
		result = XT_FAIL_ERRNO(err, "write-failed", "cannot write %s", path);
	if (path && destination->partial_path) {
		if (result == 0 && rename(destination->partial_path, path))
			result = XT_FAIL_ERRNO(err, "write-failed", "cannot create %s", path);
		if (result)
			remove_partial(destination);
	}
	free(destination->path);
	free(destination->partial_path);
	*destination = (struct xt_destination){ .fd = -1 };
	return result;
}
