#include "dom0/session/pool/copy.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "dom0/session/pool/store.h"
#include "formats/base/io.h"
#include "formats/base/units.h"

#define PARTIAL ".%s.partial"
#define DIR_FLAGS (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)

enum {
	MAX_FILES = 65536,
};

int xt_copy_expect(struct xt_copy *copy, const struct xt_kv *file, struct xt_error *err)
{
	const char *path = xt_kv_borrow_text(file, "path") ?: "";
	uint64_t bytes = 0;

	if (!xt_store_is_path(path) || !xt_kv_get_number(file, "bytes", &bytes) ||
	    bytes > INT64_MAX - copy->all_bytes)
		return XT_FAIL(err, EBADMSG, "protocol", "it offers a file that cannot be: %.200s",
			       path);
	if (copy->count == MAX_FILES)
		return XT_FAIL(err, E2BIG, "limit", "it has more than the limit of %s files",
			       xt_format_count(MAX_FILES).text);

	struct xt_copy_file *place = xt_array_grow(&copy->files, copy->count, sizeof(*place));
	if (!place || !(place->path = strdup(path)))
		return XT_FAIL_MEMORY(err);
	place->bytes = bytes;
	copy->count++;
	copy->all_bytes += bytes;
	return 0;
}

int xt_copy_begin(struct xt_copy *copy, int pool, const char *host, struct xt_error *err)
{
	char partial[NAME_MAX + 1];

	/* It has its name already if we died before we could tell the host. */
	copy->dir = openat(pool, host, DIR_FLAGS);
	snprintf(partial, sizeof(partial), PARTIAL, host);
	if (copy->dir < 0 && (mkdirat(pool, partial, 0700) == 0 || errno == EEXIST))
		copy->dir = openat(pool, partial, DIR_FLAGS);
	return copy->dir < 0 ? XT_FAIL_ERRNO(err, "cannot-open", "cannot make %s", partial) : 0;
}

/* With its folders, and through no link. */
static int create_file(int top, const char *path)
{
	int dir = fcntl(top, F_DUPFD_CLOEXEC, 0);
	char name[PATH_MAX];

	for (const char *slash; dir >= 0 && (slash = strchr(path, '/')); path = slash + 1) {
		int parent = dir;

		snprintf(name, sizeof(name), "%.*s", (int)(slash - path), path);
		dir = mkdirat(parent, name, 0700) == 0 || errno == EEXIST
			      ? openat(parent, name, DIR_FLAGS)
			      : -1;
		xt_close(&parent);
	}

	int flags = O_WRONLY | O_APPEND | O_CREAT | O_NOFOLLOW | O_CLOEXEC;
	int file = dir < 0 ? -1 : openat(dir, path, flags, 0600);
	xt_close(&dir);
	return file;
}

static int check_space(const struct xt_copy *copy, const char *path, uint64_t reserve_bytes,
		       struct xt_error *err)
{
	struct statvfs disk;

	if (fstatvfs(copy->file, &disk))
		return 0;

	uint64_t free_bytes = (uint64_t)disk.f_bavail * disk.f_frsize;
	if (copy->awaited_bytes > free_bytes - xt_min(reserve_bytes, free_bytes))
		return XT_FAIL(err, ENOSPC, "disk-full",
			       "%.200s needs %s more here, and %s is free, of which -r keeps %s",
			       path, xt_format_size(copy->awaited_bytes).text,
			       xt_format_size(free_bytes).text, xt_format_size(reserve_bytes).text);
	return 0;
}

int xt_copy_go_on(struct xt_copy *copy, struct xt_ssh_channel *channel, uint64_t reserve_bytes,
		  struct xt_error *err)
{
	while (!copy->awaited_bytes && copy->next < copy->count) {
		const struct xt_copy_file *next = &copy->files[copy->next++];
		struct xt_kv request = { 0 };
		struct stat file;

		xt_close(&copy->file);
		copy->file = create_file(copy->dir, next->path);
		if (copy->file < 0 || fstat(copy->file, &file))
			return XT_FAIL_ERRNO(err, "cannot-open", "cannot write %.200s here",
					     next->path);
		if ((uint64_t)file.st_size > next->bytes)
			return XT_FAIL(err, EINVAL, "copy-differs",
				       "%.200s is longer here than there; remove it here",
				       next->path);
		copy->done_bytes += file.st_size;
		copy->awaited_bytes = next->bytes - file.st_size;
		if (!copy->awaited_bytes)
			continue;
		if (check_space(copy, next->path, reserve_bytes, err))
			return -ENOSPC;
		xt_kv_add_text(&request, "path", next->path);
		xt_kv_add_number(&request, "offset", file.st_size);
		xt_kv_add_number(&request, "bytes", copy->awaited_bytes);
		xt_ssh_channel_send(channel, "fetch", &request);
	}
	return 0;
}

int xt_copy_take(struct xt_copy *copy, struct xt_span data, struct xt_error *err)
{
	if (!data.len || data.len > copy->awaited_bytes)
		return XT_FAIL(err, EBADMSG, "protocol", "it sends data that was not asked for");
	if (xt_write_all(copy->file, data.data, data.len))
		return XT_FAIL_ERRNO(err, "write-failed", "cannot write %.200s here",
				     copy->files[copy->next - 1].path);
	copy->awaited_bytes -= data.len;
	copy->done_bytes += data.len;
	return 0;
}

int xt_copy_finish(struct xt_copy *copy, int pool, const char *host, struct xt_error *err)
{
	char partial[NAME_MAX + 1];

	snprintf(partial, sizeof(partial), PARTIAL, host);
	if (syncfs(copy->dir) || (renameat(pool, partial, pool, host) && errno != ENOENT) ||
	    fsync(pool))
		return XT_FAIL_ERRNO(err, "write-failed", "cannot save the copy");
	return 0;
}

void xt_copy_release(struct xt_copy *copy)
{
	for (size_t i = 0; i < copy->count; i++)
		free(copy->files[i].path);
	free(copy->files);
	xt_close(&copy->file);
	xt_close(&copy->dir);
	*copy = XT_COPY_NONE;
}
