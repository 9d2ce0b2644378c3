#include "dom0/collect/move.h"

#include <dirent.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include "formats/base/destination.h"
#include "formats/base/io.h"

/* The next entry other than "." and "..". At the end it is NULL, and errno is 0. */
static const char *read_name(DIR *listing)
{
	const struct dirent *entry;

	do {
		errno = 0;
		entry = readdir(listing);
	} while (entry && (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0));
	return entry ? entry->d_name : NULL;
}

int xt_move_check(const char *to, struct xt_error *err)
{
	char parent[PATH_MAX];
	int result = xt_destination_check_dir(to, err);

	if (result)
		return result;
	snprintf(parent, sizeof(parent), "%s", to);
	if (access(dirname(parent), W_OK))
		return XT_FAIL_ERRNO(err, "cannot-open", "cannot create %s", to);
	return 0;
}

/* The copying functions return 0, or -1 with errno set. */
static int copy_dir(int from, int to);

static int copy_file(int from, int to)
{
	ssize_t sent;

	while ((sent = sendfile(to, from, NULL, XT_GIB)) > 0)
		continue;
	return sent ? -1 : fsync(to);
}

static int copy_entry(int from_dir, int to_dir, const char *name)
{
	int from = openat(from_dir, name, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
	int to = -1;
	int result = -1;
	struct stat file;

	if (from < 0 || fstat(from, &file)) {
		xt_close(&from);
		return -1;
	}
	if (!S_ISDIR(file.st_mode))
		to = openat(to_dir, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	else if (mkdirat(to_dir, name, 0700) == 0)
		to = openat(to_dir, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (to >= 0)
		result = S_ISDIR(file.st_mode) ? copy_dir(from, to) : copy_file(from, to);
	xt_close(&from);
	xt_close(&to);
	return result;
}

static int copy_dir(int from, int to)
{
	int copy = fcntl(from, F_DUPFD_CLOEXEC, 0);
	DIR *listing = copy < 0 ? NULL : fdopendir(copy);
	const char *name;

	if (!listing) {
		xt_close(&copy);
		return -1;
	}
	while ((name = read_name(listing)) && copy_entry(from, to, name) == 0)
		continue;

	int problem = errno;
	closedir(listing);
	errno = problem;
	return problem || (fsync(to) && errno != EINVAL) ? -1 : 0;
}

static int copy_into_place(const char *from, const char *to, struct xt_error *err)
{
	char temporary[PATH_MAX + 32];
	char parent[PATH_MAX];
	int result = 0;

	snprintf(parent, sizeof(parent), "%s", to);
	snprintf(temporary, sizeof(temporary), "%s/.snapshot.XXXXXX", dirname(parent));
	if (!mkdtemp(temporary))
		return XT_FAIL_ERRNO(err, "cannot-open", "it stays in %s, as %s cannot be made",
				     from, to);

	int source = open(from, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	int target = open(temporary, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (source < 0 || target < 0 || copy_dir(source, target) || rename(temporary, to)) {
		result = XT_FAIL_ERRNO(err, "write-failed",
				       "it stays in %s, as it cannot be copied to %s", from, to);
		xt_remove_tree(temporary);
	}
	xt_close(&source);
	xt_close(&target);
	return result;
}

int xt_move_dir(const char *from, const char *to, struct xt_error *err)
{
	if (rename(from, to) == 0)
		return 0;
	if (errno != EXDEV)
		return XT_FAIL_ERRNO(err, "cannot-open", "it stays in %s, as it cannot become %s",
				     from, to);

	int result = copy_into_place(from, to, err);
	if (result == 0 && xt_remove_tree(from))
		result = XT_FAIL_ERRNO(err, "cannot-remove", "it is in %s, but %s remains", to,
				       from);
	return result;
}
