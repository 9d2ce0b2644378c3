#include "dom0/collect/target.h"

#include <dirent.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include "formats/base/io.h"

enum {
	PRIVATE_MODE = 0600,
};

static bool is_still_at_its_path(const struct xt_target *target, const struct stat *opened)
{
	struct stat named;

	return !target->has_path ||
	       (stat(target->name, &named) == 0 && named.st_dev == opened->st_dev &&
		named.st_ino == opened->st_ino);
}

static int claim(struct xt_target *target, struct xt_error *err)
{
	struct stat file;

	if (fstat(target->fd, &file))
		return XT_FAIL_ERRNO(err, "cannot-open", "cannot use %s", target->name);
	if (isatty(target->fd))
		return XT_FAIL(
			err, ENOTTY, "terminal",
			"%s is a terminal, and a trace is binary; name a file, or redirect the output",
			target->name);

	target->is_file = S_ISREG(file.st_mode);
	if (!target->is_file && !(target->has_path && S_ISFIFO(file.st_mode)))
		return 0;
	/* A file system without locks is no reason to refuse. */
	if ((flock(target->fd, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK) ||
	    !is_still_at_its_path(target, &file))
		return xt_destination_fail_in_use(target->name, err);
	if (target->has_path && target->is_file && file.st_size)
		target->old_bytes = xt_max((uint64_t)file.st_blocks * S_BLKSIZE, 1);
	return 0;
}

/* Parts and snapshots go beside the file itself, and rotation must not replace a link to it. */
static void follow_link(struct xt_target *target)
{
	char real[PATH_MAX];
	struct stat named;

	if (!target->is_file || lstat(target->name, &named) || !S_ISLNK(named.st_mode))
		return;
	if (realpath(target->name, real))
		memcpy(target->name, real, strlen(real) + 1);
	else
		target->has_path = false;
}

static int open_path(struct xt_target *target, const char *path, bool must_be_new,
		     struct xt_error *err)
{
	int flags = O_WRONLY | O_CREAT | O_CLOEXEC | O_NOCTTY;

	*target = (struct xt_target){ .fd = -1, .has_path = true };
	if (snprintf(target->name, sizeof(target->name), "%s", path) >= (int)sizeof(target->name))
		return XT_FAIL(err, ENAMETOOLONG, "cannot-open", "the output's name is too long");

	target->fd = open(path, flags | O_EXCL, PRIVATE_MODE);
	target->was_created = target->fd >= 0;
	if (target->fd < 0 && errno == EEXIST && !must_be_new)
		target->fd = open(path, flags, PRIVATE_MODE);
	if (target->fd < 0)
		return XT_FAIL_ERRNO(err, "cannot-open", "cannot write to %s", path);

	int result = claim(target, err);
	if (result)
		xt_close(&target->fd);
	else
		follow_link(target);
	return result;
}

int xt_target_open_by_rule(struct xt_target *target, const char *path,
			   const struct xt_overwrite *rule, struct xt_error *err)
{
	bool has_path = path && strcmp(path, "-") != 0;

	*target = (struct xt_target){ .fd = -1 };
	int result = xt_destination_check(has_path ? path : NULL, rule, err);
	if (result || has_path)
		return result ?: open_path(target, path, false, err);

	*target = (struct xt_target){ .fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3),
				      .name = "stdout" };
	result = claim(target, err);
	if (result)
		xt_close(&target->fd);
	return result;
}

int xt_target_open(struct xt_target *target, const char *path, struct xt_error *err)
{
	return xt_target_open_by_rule(target, path, NULL, err);
}

bool xt_target_is_named_compressed(const char *path)
{
	const char *dot = strrchr(path, '.');

	return dot && dot != path && strcmp(dot, ".zst") == 0;
}

/* A ".zst" stays at the end, where zstd wants it. Returns the length, or -1 if it is too long. */
static int name_prefix(const char *base, const char *kind, char prefix[PATH_MAX],
		       const char **suffix)
{
	*suffix = xt_target_is_named_compressed(base) ? ".zst" : "";

	int len = snprintf(prefix, PATH_MAX, "%.*s.%s", (int)(strlen(base) - strlen(*suffix)), base,
			   kind);
	return len < PATH_MAX - 20 ? len : -1;
}

unsigned long xt_target_list_numbered(const char *base, const char *kind,
				      void (*found)(void *context, const char *path,
						    unsigned long number),
				      void *context)
{
	char path[PATH_MAX];
	char dir[PATH_MAX];
	const char *suffix;
	const struct dirent *entry;
	unsigned long highest = 0;
	int len = name_prefix(base, kind, path, &suffix);

	memcpy(dir, path, sizeof(dir));
	DIR *listing = len < 0 ? NULL : opendir(dirname(dir));
	if (!listing)
		return 0;

	const char *slash = strrchr(path, '/');
	const char *start = slash ? slash + 1 : path;
	size_t start_len = strlen(start);
	while ((entry = readdir(listing))) {
		if (strncmp(entry->d_name, start, start_len) != 0)
			continue;

		const char *number = entry->d_name + start_len;
		size_t digits = strspn(number, "0123456789");
		if (!digits || digits >= 10 || strcmp(number + digits, suffix) != 0)
			continue;
		highest = xt_max(highest, strtoul(number, NULL, 10));
		snprintf(path + len, PATH_MAX - len, "%s", number);
		if (found)
			found(context, path, strtoul(number, NULL, 10));
	}
	closedir(listing);
	return highest;
}

int xt_target_name_next(const char *base, const char *kind, char name[PATH_MAX],
			struct xt_error *err)
{
	const char *suffix;
	int len = name_prefix(base, kind, name, &suffix);

	if (len < 0)
		return XT_FAIL(err, ENAMETOOLONG, "cannot-open", "the output's name is too long");
	snprintf(name + len, PATH_MAX - len, "%0*lu%s", *kind ? 1 : 4,
		 xt_target_list_numbered(base, kind, NULL, NULL) + 1, suffix);
	return 0;
}

int xt_target_open_numbered(struct xt_target *target, const char *base, const char *kind,
			    struct xt_error *err)
{
	char name[PATH_MAX];
	int result = -EEXIST;

	/* Another snapshot may take the same number at the same moment. */
	for (int attempt = 0; result == -EEXIST && attempt < 8; attempt++) {
		result = xt_target_name_next(base, kind, name, err);
		if (result == 0)
			result = open_path(target, name, true, err);
	}
	return result;
}

/* Returns the locked file, or an error. */
static int create_beside(const struct xt_target *target, char name[sizeof(target->partial)],
			 struct xt_error *err)
{
	snprintf(name, sizeof(target->partial), "%s" XT_PARTIAL_SUFFIX, target->name);
	int fd = mkostemp(name, O_CLOEXEC);
	if (fd < 0) {
		*name = '\0';
		return XT_FAIL_ERRNO(err, "cannot-open", "cannot create a file beside %s",
				     target->name);
	}
	flock(fd, LOCK_EX | LOCK_NB);
	return fd;
}

bool xt_target_is_removed(const struct xt_target *target)
{
	struct stat file;

	return target->has_path && target->is_file && fstat(target->fd, &file) == 0 &&
	       !file.st_nlink && !is_still_at_its_path(target, &file);
}

static int copy_start(const struct xt_target *from, const struct xt_target *to, uint64_t bytes,
		      struct xt_error *err)
{
	char path[32];
	int result = 0;

	/* Our own descriptor is only for writing. */
	snprintf(path, sizeof(path), "/proc/self/fd/%d", from->fd);
	int fd = bytes ? open(path, O_RDONLY | O_CLOEXEC) : -1;
	while (result == 0 && bytes) {
		errno = fd < 0 ? errno : ENODATA;

		ssize_t copied = fd < 0 ? -1 : sendfile(to->fd, fd, NULL, bytes);
		if (copied > 0)
			bytes -= copied;
		else if (errno != EINTR)
			result = XT_FAIL_ERRNO(err, "write-failed", "cannot write to %s", to->name);
	}
	xt_close(&fd);
	return result;
}

int xt_target_remake(struct xt_target *target, uint64_t bytes, struct xt_error *err)
{
	struct xt_target made;

	int result = open_path(&made, target->name, true, err);
	if (result == -EEXIST)
		result = xt_target_open_numbered(&made, target->name, "recovered", err);
	if (result)
		return result;
	result = copy_start(target, &made, bytes, err);
	if (result) {
		xt_target_abandon(&made);
		return result;
	}
	if (*target->partial)
		xt_close(&target->old_fd);
	xt_close(&target->fd);
	*target = made;
	return 0;
}

int xt_target_begin(struct xt_target *target, bool truncates, struct xt_error *err)
{
	if (!target->has_path || !target->is_file || target->was_created)
		return 0;
	if (target->old_bytes && !truncates) {
		int fd = create_beside(target, target->partial, err);
		if (fd < 0)
			return fd;

		/* The old file's lock goes on guarding the name. */
		target->old_fd = target->fd;
		target->fd = fd;
		return 0;
	}
	if (ftruncate(target->fd, 0))
		return XT_FAIL_ERRNO(err, "write-failed", "cannot empty %s", target->name);
	/* Some file systems have no modes. */
	fchmod(target->fd, PRIVATE_MODE);
	return 0;
}

static void forget_old(struct xt_target *target)
{
	*target->partial = '\0';
	xt_close(&target->old_fd);
}

int xt_target_commit(struct xt_target *target, struct xt_error *err)
{
	if (!*target->partial)
		return 0;
	if (rename(target->partial, target->name))
		return XT_FAIL_ERRNO(err, "write-failed", "cannot replace %s", target->name);
	forget_old(target);
	return 0;
}

void xt_target_keep_old(struct xt_target *target, bool is_worth_keeping, struct xt_error *err)
{
	if (!*target->partial)
		return;
	if (is_worth_keeping) {
		xt_error_prefix(err, "%s is unchanged, and %s has what could be written",
				target->name, target->partial);
		snprintf(target->name, sizeof(target->name), "%.*s", PATH_MAX - 1, target->partial);
	} else {
		xt_error_prefix(err, "%s is unchanged", target->name);
		unlink(target->partial);
	}
	forget_old(target);
}

static int create_successor(const struct xt_target *target, const char *part, struct xt_error *err)
{
	char temporary[sizeof(target->partial)];

	int fd = create_beside(target, temporary, err);
	if (fd < 0)
		return fd;

	/* With a link the path is never free, so no other capture can slip in. */
	if ((link(target->name, part) && (errno == EEXIST || rename(target->name, part))) ||
	    rename(temporary, target->name)) {
		int result = XT_FAIL_ERRNO(err, "cannot-open", "cannot move %s to %s", target->name,
					   part);

		unlink(temporary);
		close(fd);
		return result;
	}
	return fd;
}

int xt_target_rotate(struct xt_target *target, char part[PATH_MAX], struct xt_error *err)
{
	int result = xt_target_name_next(target->name, "", part, err);
	if (result)
		return result;

	int successor = create_successor(target, part, err);
	if (successor < 0)
		return successor;
	result = xt_target_close(target, err);
	target->fd = successor;
	target->old_bytes = 0;
	return result;
}

int xt_target_close(struct xt_target *target, struct xt_error *err)
{
	int result = 0;

	if (target->fd < 0)
		return 0;
	if (target->is_file && fsync(target->fd) && errno != EINVAL)
		result = XT_FAIL_ERRNO(err, "write-failed",
				       "%s may be incomplete, as it did not reach the disk",
				       target->name);
	if (close(target->fd) && result == 0)
		result = XT_FAIL_ERRNO(err, "write-failed",
				       "%s may be incomplete, as closing it failed", target->name);
	target->fd = -1;
	return result;
}

void xt_target_abandon(struct xt_target *target)
{
	if (target->fd >= 0 && target->was_created && !xt_target_is_removed(target))
		unlink(target->name);
	if (*target->partial) {
		unlink(target->partial);
		forget_old(target);
	}
	xt_close(&target->fd);
}
