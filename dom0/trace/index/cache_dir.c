#include "dom0/trace/index/cache_dir.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "formats/base/buffer.h"
#include "formats/base/clock.h"
#include "formats/base/io.h"

struct entry {
	char name[NAME_MAX + 1];
	uint64_t bytes;
	uint64_t written_ns;
};

static bool is_ours(int fd, struct stat *file)
{
	return fd >= 0 && fstat(fd, file) == 0 && file->st_uid == geteuid();
}

/* It closes @parent. Under sudo, HOME may be somebody else's, and we make nothing there. */
static int enter_dir(int parent, const char *name, bool may_create)
{
	struct stat dir;

	if (may_create && is_ours(parent, &dir))
		mkdirat(parent, name, 0700);

	int fd = parent < 0 ? -1 : openat(parent, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	xt_close(&parent);
	if (!is_ours(fd, &dir))
		xt_close(&fd);
	return fd;
}

int xt_cache_dir_open(const char *name, bool may_create)
{
	const char *cache = getenv("XDG_CACHE_HOME");
	const char *home = getenv("HOME");
	int fd = -1;

	if (cache && *cache == '/') {
		if (may_create)
			mkdir(cache, 0700);
		fd = open(cache, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	} else if (home) {
		fd = enter_dir(open(home, O_RDONLY | O_DIRECTORY | O_CLOEXEC), ".cache",
			       may_create);
	}
	return enter_dir(enter_dir(fd, "xentrail", may_create), name, may_create);
}

int xt_cache_dir_open_file(int dir, const char *name)
{
	int fd = dir < 0 ? -1 : openat(dir, name, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
	struct stat file;

	if (!is_ours(fd, &file))
		xt_close(&fd);
	return fd;
}

int xt_cache_dir_create_file(int dir, const char *name)
{
	if (dir < 0)
		return -1;
	unlinkat(dir, name, 0);
	return openat(dir, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
}

static int compare_newest_first(const void *first, const void *second)
{
	uint64_t a = ((const struct entry *)first)->written_ns;
	uint64_t b = ((const struct entry *)second)->written_ns;

	return XT_COMPARE(b, a);
}

void xt_cache_dir_prune(int dir, uint64_t max_bytes)
{
	DIR *listing = fdopendir(dir);
	struct entry *entries = NULL;
	size_t count = 0;
	uint64_t bytes = 0;

	if (!listing) {
		close(dir);
		return;
	}
	for (struct dirent *found; (found = readdir(listing));) {
		struct stat file;

		if (fstatat(dir, found->d_name, &file, AT_SYMLINK_NOFOLLOW) ||
		    !S_ISREG(file.st_mode))
			continue;

		struct entry *entry = xt_array_grow(&entries, count, sizeof(*entry));
		if (!entry)
			break;
		snprintf(entry->name, sizeof(entry->name), "%s", found->d_name);
		entry->bytes = xt_round_up(file.st_size, 64 * XT_KIB);
		entry->written_ns = xt_timespec_to_ns(file.st_mtim);
		count++;
	}
	XT_SORT(entries, count, compare_newest_first);
	for (size_t i = 0; i < count; i++) {
		bytes += entries[i].bytes;
		if (bytes > max_bytes)
			unlinkat(dir, entries[i].name, 0);
	}
	free(entries);
	closedir(listing);
}
