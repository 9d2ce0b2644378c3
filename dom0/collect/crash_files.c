#include "dom0/collect/crash_files.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>
#include <zstd.h>

#include "dom0/collect/target.h"
#include "formats/base/io.h"

enum {
	LOOP_GAP_S = 3600,
	/* A snapshot begins with its description, which is shorter even with 1,000 guests. */
	HEAD_BYTES = 4 * 1024 * 1024,
	/* An orderly reboot that leaves no sign is suspected too, and a host has many. */
	SUSPECTED_PER_KEPT = 10,
};

struct xt_crash_file {
	char *path;
	unsigned long number;
	time_t time;
	enum xt_crash_verdict verdict;
	bool is_repeat;
	bool has_unique_name;
	char name[256];
	char uuid[37];
};

static struct xt_crash_file describe(const struct xt_crash *crash, time_t time)
{
	const struct xt_kv *item = crash->item;
	struct xt_crash_file file = { .time = time,
				      .verdict = crash->verdict,
				      .is_repeat = xt_kv_number(item, "repeat"),
				      .has_unique_name = xt_kv_number(item, "unique_name") };

	snprintf(file.name, sizeof(file.name), "%s", xt_kv_borrow_text(item, "name") ?: "");
	snprintf(file.uuid, sizeof(file.uuid), "%s", xt_kv_borrow_text(item, "uuid") ?: "");
	return file;
}

/* xl gives a guest a new UUID each time that it is created, and xapi lets guests share a name. */
static bool is_like(const struct xt_crash_file *file, const struct xt_crash_file *newest)
{
	return file->verdict == newest->verdict &&
	       (strcmp(file->uuid, newest->uuid) == 0 ||
		(newest->has_unique_name && strcmp(file->name, newest->name) == 0));
}

static bool remember(struct xt_crash_files *files, const char *path, struct xt_crash_file file)
{
	file.path = strdup(path);
	if (!file.path || !XT_APPEND(files->files, files->count, file)) {
		xt_note(&files->notes, "no-memory",
			"out of memory, so %s will not be removed later", path);
		free(file.path);
		return false;
	}
	return true;
}

static struct xt_span read_head(int fd, uint8_t *stored, uint8_t *plain)
{
	ssize_t len = read(fd, stored, HEAD_BYTES);
	ZSTD_inBuffer in = { stored, len < 0 ? 0 : len };
	ZSTD_outBuffer out = { plain, HEAD_BYTES };
	ZSTD_DCtx *context = ZSTD_createDCtx();

	if (context)
		ZSTD_decompressStream(context, &out, &in);
	ZSTD_freeDCtx(context);
	return out.pos ? (struct xt_span){ plain, out.pos } : (struct xt_span){ stored, in.size };
}

static void scan_one(void *files, const char *path, unsigned long number)
{
	uint8_t *space = malloc(2 * (size_t)HEAD_BYTES);
	int flags = O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK;
	int named = open(path, flags);
	int inner = openat(named, XT_CRASH_CAPTURE, flags);
	int fd = inner < 0 ? named : inner;
	struct xt_kv item = { 0 };
	struct stat status;

	if (space && fstat(fd, &status) == 0 && S_ISREG(status.st_mode) &&
	    status.st_uid == geteuid() &&
	    xt_kv_find(read_head(fd, space, space + HEAD_BYTES), "crash", &item)) {
		struct xt_crash crash = xt_crash_read(&item);
		struct xt_crash_file file = describe(&crash, status.st_mtime);

		file.number = number;
		remember(files, path, file);
	}
	xt_kv_release(&item);
	xt_close(&inner);
	xt_close(&named);
	free(space);
}

static int compare_numbers(const void *first, const void *second)
{
	const struct xt_crash_file *a = first;
	const struct xt_crash_file *b = second;

	return XT_COMPARE(a->number, b->number);
}

void xt_crash_files_scan(struct xt_crash_files *files)
{
	xt_target_list_numbered(files->base, xt_crash_files_kind(XT_CRASH_CERTAIN), scan_one,
				files);
	xt_target_list_numbered(files->base, xt_crash_files_kind(XT_CRASH_ORDERLY), scan_one,
				files);
	XT_SORT(files->files, files->count, compare_numbers);
}

bool xt_crash_files_is_repeat(const struct xt_crash_files *files, const struct xt_crash *crash,
			      time_t now)
{
	const struct xt_crash_file newest = describe(crash, now);

	for (size_t i = files->count; i--;) {
		if (is_like(&files->files[i], &newest))
			return now - files->files[i].time < LOOP_GAP_S;
	}
	return false;
}

static void forget(struct xt_crash_files *files, size_t index)
{
	struct xt_crash_file *file = &files->files[index];

	free(file->path);
	memmove(file, file + 1, (--files->count - index) * sizeof(*file));
}

static void remove_file(struct xt_crash_files *files, size_t index, const char *reason)
{
	const char *path = files->files[index].path;

	if (xt_remove_tree(path))
		xt_note(&files->notes, "cannot-remove", "cannot remove the old file %s: %s", path,
			strerror(errno));
	else
		xt_note(&files->notes, "removed", "removed %s, %s", path, reason);
	forget(files, index);
}

/* A file that its owner has taken away counts against no limit. */
static void forget_missing(struct xt_crash_files *files)
{
	for (size_t i = files->count; i--;) {
		if (access(files->files[i].path, F_OK) && errno == ENOENT)
			forget(files, i);
	}
}

static bool has_space(const char *path, uint64_t bytes)
{
	struct statvfs disk;

	return statvfs(path, &disk) || !disk.f_blocks ||
	       (uint64_t)disk.f_bavail * disk.f_frsize >= bytes;
}

void xt_crash_files_make_space(struct xt_crash_files *files, enum xt_crash_verdict verdict,
			       uint64_t bytes)
{
	forget_missing(files);
	for (enum xt_crash_verdict lesser = 0; lesser < verdict; lesser++) {
		for (size_t i = 0; i < files->count;) {
			if (files->files[i].verdict == lesser &&
			    !has_space(files->files[i].path, bytes))
				remove_file(files, i, "to make room on the disk for a graver end");
			else
				i++;
		}
	}
}

int xt_crash_files_make_dir(const struct xt_crash_files *files, enum xt_crash_verdict verdict,
			    char path[PATH_MAX], struct xt_error *err)
{
	if (xt_target_name_next(files->base, xt_crash_files_kind(verdict), path, err))
		return -ENAMETOOLONG;
	return mkdir(path, 0700)
		       ? XT_FAIL_ERRNO(err, "cannot-open", "cannot make the folder %s", path)
		       : 0;
}

/*
 * Of the files that are like the last, or only of its verdict, the one to give up if there are more
 * than @limit; or else files->count. The first of a loop has its cause, so repeats go before it.
 * The very first goes after all others but the first of the latest loop, and the last never does.
 */
static size_t choose(const struct xt_crash_files *files, bool is_for_guest, uint64_t limit)
{
	const struct xt_crash_file *last = &files->files[files->count - 1];
	size_t firsts[3] = { 0 };
	size_t first_count = 0;
	size_t repeat = files->count;
	uint64_t count = 1;

	for (size_t i = 0; i < files->count - 1; i++) {
		const struct xt_crash_file *file = &files->files[i];

		if (is_for_guest ? !is_like(file, last) : file->verdict != last->verdict)
			continue;
		if (file->is_repeat && count > 1)
			repeat = xt_min(repeat, i);
		else if (first_count < XT_COUNT(firsts))
			firsts[first_count++] = i;
		count++;
	}
	if (count <= limit)
		return files->count;
	if (last->verdict < XT_CRASH_SUSPECTED)
		return firsts[0];
	if (repeat < files->count || first_count < 2)
		return repeat;
	return firsts[first_count > 2 || !last->is_repeat];
}

static void limit_files(struct xt_crash_files *files, bool is_for_guest, uint64_t limit,
			const char *which)
{
	char reason[160];

	snprintf(reason, sizeof(reason), "since --keep-crashes keeps %ju files of %s",
		 (uintmax_t)limit, which);
	for (size_t index; (index = choose(files, is_for_guest, limit)) < files->count;)
		remove_file(files, index, reason);
}

void xt_crash_files_add(struct xt_crash_files *files, const char *path,
			const struct xt_crash *crash, time_t now)
{
	forget_missing(files);
	if (!remember(files, path, describe(crash, now)))
		return;
	if (crash->verdict >= XT_CRASH_SUSPECTED)
		limit_files(files, true, xt_max(files->keep, 2),
			    "each guest: the first and the newest");
	if (crash->verdict == XT_CRASH_SUSPECTED)
		limit_files(files, false, SUSPECTED_PER_KEPT * xt_min(files->keep, UINT32_MAX),
			    "unexplained restarts");
	else if (crash->verdict != XT_CRASH_CERTAIN)
		limit_files(files, false, files->keep,
			    crash->verdict == XT_CRASH_ORDERLY ? "orderly restarts"
							       : "destroyed domains");
}

void xt_crash_files_release(struct xt_crash_files *files)
{
	while (files->count)
		forget(files, files->count - 1);
	free(files->files);
	files->files = NULL;
}
