#include "formats/base/destination.h"

#include <dirent.h>
#include <fcntl.h>
#include <fts.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "formats/base/io.h"

static bool is_same_file(const struct stat *a, const struct stat *b)
{
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static bool dir_has_file(const char *dir, const struct stat *file)
{
	FTS *walk = fts_open((char *[]){ (char *)dir, NULL }, FTS_LOGICAL | FTS_NOCHDIR, NULL);
	const FTSENT *entry;

	if (!walk)
		return false;
	while ((entry = fts_read(walk)) &&
	       !(entry->fts_info == FTS_F && is_same_file(entry->fts_statp, file)))
		continue;
	fts_close(walk);
	return entry;
}

/* Only the traces in an input folder are read, so a report may be written beside them. */
static const char *find_input(const struct xt_overwrite *rule, const struct stat *output,
			      bool may_be_trace)
{
	for (size_t i = 0; i < rule->input_count; i++) {
		const char *path = rule->inputs[i];
		bool is_stdin = strcmp(path, "-") == 0;
		struct stat input;

		if (is_stdin ? fstat(STDIN_FILENO, &input) : stat(path, &input))
			continue;
		if (S_ISDIR(input.st_mode) ? may_be_trace && dir_has_file(path, output)
					   : is_same_file(&input, output))
			return is_stdin ? "stdin" : path;
	}
	return NULL;
}

static bool is_locked(const char *path)
{
	int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	bool is_held = fd >= 0 && flock(fd, LOCK_SH | LOCK_NB) && errno == EWOULDBLOCK;

	xt_close(&fd);
	return is_held;
}

int xt_destination_fail_in_use(const char *name, struct xt_error *err)
{
	return XT_FAIL(err, EBUSY, "output-in-use",
		       "another capture is writing to %s; choose another name, or stop that one",
		       name);
}

int xt_destination_check(const char *path, const struct xt_overwrite *rule, struct xt_error *err)
{
	static const struct xt_overwrite keep_traces = { 0 };
	struct stat old;

	if ((path ? stat(path, &old) : fstat(STDOUT_FILENO, &old)) ||
	    !(S_ISREG(old.st_mode) || S_ISBLK(old.st_mode)))
		return 0;
	rule = rule ?: &keep_traces;

	bool may_be_trace = xt_file_may_be_trace(path ?: "/proc/self/fd/1", rule->is_export);
	const char *input = find_input(rule, &old, may_be_trace);
	if (input)
		return XT_FAIL(err, EINVAL, "output-is-input",
			       "%s is also read, as the input %s; name another output",
			       path ?: "stdout", input);
	if (!path || !S_ISREG(old.st_mode))
		return 0;
	/* A flight recorder's file is empty until it ends. */
	if ((may_be_trace || !old.st_size) && is_locked(path))
		return xt_destination_fail_in_use(path, err);
	if (may_be_trace && rule->force != XT_FORCE_GIVEN)
		return XT_FAIL(
			err, EEXIST, "output-exists",
			"%s exists and may be a trace, so it is kept; name another file%s", path,
			rule->force == XT_FORCE_NOT_GIVEN ? ", or give --force to replace it" : "");
	return 0;
}

/* Resolve a symbolic link, which rename() would replace. */
static int choose_paths(struct xt_destination *destination, const char *path, char **pattern,
			struct xt_error *err)
{
	destination->path = realpath(path, NULL) ?: strdup(path);
	if (!destination->path)
		return XT_FAIL_MEMORY(err);
	for (size_t len = strlen(destination->path);
	     destination->is_dir && len > 1 && destination->path[len - 1] == '/'; len--)
		destination->path[len - 1] = '\0';
	if (asprintf(pattern, "%s" XT_PARTIAL_SUFFIX, destination->path) < 0)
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

	if (!destination->is_dir)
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
			     const struct xt_overwrite *rule, struct xt_error *err)
{
	struct stat old;

	*destination = (struct xt_destination){ .fd = path ? -1 : STDOUT_FILENO, .rule = rule };
	int result = xt_destination_check(path, rule, err);
	if (result || !path)
		return result;
	if (stat(path, &old) || S_ISREG(old.st_mode))
		return create_partial(destination, path, err);

	destination->path = strdup(path);
	if (!destination->path)
		return XT_FAIL_MEMORY(err);
	destination->fd = open(path, O_WRONLY | O_NOCTTY | O_CLOEXEC);
	return destination->fd < 0 ? XT_FAIL_ERRNO(err, "cannot-create", "cannot write to %s", path)
				   : 0;
}

static const char *next_name(DIR *dir)
{
	for (const struct dirent *entry; (entry = readdir(dir));) {
		if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
			return entry->d_name;
	}
	return NULL;
}

bool xt_dir_is_empty(const char *path, const char *ignored)
{
	DIR *dir = opendir(path);
	if (!dir)
		return false;

	const char *name = next_name(dir);
	bool is_empty = !name || (strcmp(name, ignored) == 0 && !next_name(dir));
	closedir(dir);
	return is_empty;
}

int xt_destination_check_dir(const char *path, struct xt_error *err)
{
	if (access(path, F_OK) == 0 && !xt_dir_is_empty(path, ""))
		return XT_FAIL(err, EEXIST, "output-exists",
			       "%s exists, and is not an empty folder; remove it, or name another",
			       path);
	return 0;
}

int xt_destination_open_dir(struct xt_destination *destination, const char *path,
			    struct xt_error *err)
{
	*destination = (struct xt_destination){ .fd = -1, .is_dir = true };
	return xt_destination_check_dir(path, err) ?: create_partial(destination, path, err);
}

static void remove_partial(const struct xt_destination *destination)
{
	DIR *dir = destination->is_dir ? opendir(destination->partial_path) : NULL;

	if (dir) {
		for (const char *name; (name = next_name(dir));)
			unlinkat(dirfd(dir), name, 0);
		closedir(dir);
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
		/* A capture may have taken the name while we were writing. */
		result = result ?: xt_destination_check(path, destination->rule, err);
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
