#include "dom0/devices/backing.h"

#include <fcntl.h>
#include <limits.h>
#include <mntent.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "formats/base/io.h"
#include "formats/base/words.h"

/* XenServer's storage manager has a folder there for each storage repository. */
#define SM_FOLDER "/dev/sm/backend/"

enum {
	MAX_DEPTH = 8,
	SECTOR_BYTES = 512,
	/* Places in a block device's "stat". */
	STAT_READS = 0,
	STAT_READ_MS = 3,
	STAT_WRITES = 4,
	STAT_WRITE_MS = 7,
	STAT_IN_FLIGHT = 8,
};

struct path {
	char text[PATH_MAX];
};

XT_PRINTF(1, 2) static struct path make_path(const char *format, ...)
{
	struct path path;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(path.text, sizeof(path.text), format, arguments);
	va_end(arguments);
	return path;
}

static bool read_line(const char *path, char *line, size_t size)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	ssize_t got = fd < 0 ? 0 : read(fd, line, size - 1);

	xt_close(&fd);
	line[got > 0 ? got : 0] = '\0';
	line[strcspn(line, "\n")] = '\0';
	return got > 0;
}

static dev_t find_block_device(const char *root, const char *path)
{
	struct stat file;

	return strncmp(path, "/dev/", strlen("/dev/")) == 0 &&
			       stat(make_path("%s%s", root, path).text, &file) == 0 &&
			       S_ISBLK(file.st_mode)
		       ? file.st_rdev
		       : 0;
}

/* What is mounted where @file lies, such as "/dev/sda1" or "server:/export"; or empty. */
static struct path find_mount_source(const char *root, const char *file)
{
	FILE *mounts = setmntent(make_path("%s/proc/self/mounts", root).text, "re");
	struct path source = { "" };
	struct mntent mount;
	char strings[2 * PATH_MAX];
	size_t longest = 0;

	while (mounts && getmntent_r(mounts, &mount, strings, sizeof(strings))) {
		size_t len = strcmp(mount.mnt_dir, "/") == 0 ? 0 : strlen(mount.mnt_dir);

		if (len < longest || strncmp(file, mount.mnt_dir, len) != 0 || file[len] != '/')
			continue;
		longest = len;
		source = make_path("%s", mount.mnt_fsname);
	}
	if (mounts)
		endmntent(mounts);
	return source;
}

static struct path locate(const char *root, dev_t device)
{
	return make_path("%s/sys/dev/block/%u:%u", root, major(device), minor(device));
}

static void add_leaves(const char *root, const char *folder, int depth, struct xt_words *leaves);

static void add_leaves_of_file(const char *root, const char *file, int depth,
			       struct xt_words *leaves)
{
	const struct path source = find_mount_source(root, file);
	dev_t device = find_block_device(root, source.text);

	if (device)
		add_leaves(root, locate(root, device).text, depth, leaves);
	else if (*source.text)
		xt_words_add(leaves, "%s", source.text);
}

/* Follow volumes, partitions and loop devices down to the disks that hold them. */
static void add_leaves(const char *root, const char *folder, int depth, struct xt_words *leaves)
{
	char *real = depth < MAX_DEPTH ? realpath(folder, NULL) : NULL;
	struct xt_words below = { 0 };
	struct path line;

	if (!real)
		return;
	xt_words_list_dir(&below, AT_FDCWD, make_path("%s/slaves", real).text, "");
	XT_EACH (name, below.list, below.count)
		add_leaves(root, make_path("%s/slaves/%s", real, *name).text, depth + 1, leaves);
	if (read_line(make_path("%s/partition", real).text, line.text, sizeof(line.text)))
		add_leaves(root, make_path("%s/..", real).text, depth + 1, leaves);
	else if (read_line(make_path("%s/loop/backing_file", real).text, line.text,
			   sizeof(line.text)))
		add_leaves_of_file(root, line.text, depth + 1, leaves);
	else if (!below.count)
		xt_words_add(leaves, "%s", basename(real));
	xt_words_release(&below);
	free(real);
}

static int compare_names(const void *first, const void *second)
{
	return strverscmp(*(char *const *)first, *(char *const *)second);
}

static void name_store(struct xt_device *device, struct xt_words *leaves)
{
	struct xt_buffer text = { 0 };

	XT_SORT(leaves->list, leaves->count, compare_names);
	for (size_t i = 0; i < leaves->count; i++) {
		if (!i || strcmp(leaves->list[i - 1], leaves->list[i]) != 0)
			xt_buffer_printf(&text, "%s%s", i ? "," : "", leaves->list[i]);
	}
	snprintf(device->store, sizeof(device->store), "%s", xt_buffer_borrow_text(&text));
	xt_buffer_release(&text);
}

void xt_backing_find(const char *root, struct xt_device *device, const char *physical_device,
		     const char *params)
{
	/* qemu's have their format in front, as in "qcow2:/images/web". */
	const char *file =
		*params == '/' || !strchr(params, ':') ? params : strchr(params, ':') + 1;
	struct xt_words leaves = { 0 };
	char *colon = NULL;
	unsigned long high = strtoul(physical_device, &colon, 16);

	/* tapdisk serves the ring itself, so the block device that it also makes has no part. */
	if (strncmp(params, SM_FOLDER, strlen(SM_FOLDER)) == 0) {
		file = params + strlen(SM_FOLDER);
		snprintf(device->store, sizeof(device->store), "SR %.*s", (int)strcspn(file, "/"),
			 file);
		return;
	}

	dev_t backing = *colon == ':' ? makedev(high, strtoul(colon + 1, NULL, 16))
				      : find_block_device(root, file);
	if (!backing && *file == '/') {
		add_leaves_of_file(root, file, 0, &leaves);
		backing = find_block_device(root, find_mount_source(root, file).text);
	} else if (backing) {
		add_leaves(root, locate(root, backing).text, 0, &leaves);
	}
	name_store(device, &leaves);
	xt_words_release(&leaves);

	char *real = backing ? realpath(locate(root, backing).text, NULL) : NULL;
	if (!real)
		return;
	device->backing_major = major(backing);
	device->backing_minor = minor(backing);
	snprintf(device->backing, sizeof(device->backing), "%s", basename(real));
	free(real);
}

static bool read_counter(const char *folder, const char *name, uint64_t unit, uint64_t *value)
{
	char word[64];

	if (!xt_read_word(make_path("%s/statistics/%s", folder, name).text, word) ||
	    !xt_parse_decimal(word, UINT64_MAX / unit, value))
		return false;
	*value *= unit;
	return true;
}

static void read_block_stat(const char *root, const struct xt_device *device,
			    struct xt_device_counters *counters)
{
	const struct path folder =
		locate(root, makedev(device->backing_major, device->backing_minor));
	uint64_t fields[STAT_IN_FLIGHT + 1];
	char line[256];
	char *at = line;

	counters->has_backing =
		read_line(make_path("%s/stat", folder.text).text, line, sizeof(line));
	for (size_t i = 0; i < XT_COUNT(fields); i++)
		fields[i] = strtoull(at, &at, 10);
	counters->requests = fields[STAT_READS] + fields[STAT_WRITES];
	counters->in_flight_ms = fields[STAT_READ_MS] + fields[STAT_WRITE_MS];
	counters->in_flight = fields[STAT_IN_FLIGHT];
}

void xt_backing_read_counters(const char *root, const struct xt_device *device,
			      struct xt_device_counters *counters)
{
	bool is_disk = device->kind == XT_DEVICE_DISK;
	uint64_t unit = is_disk ? SECTOR_BYTES : 1;
	/* An interface may have been renamed, but it stays the only one below its backend. */
	struct path folder = make_path("%s/sys/bus/xen-backend/devices/%s-%u-%u", root,
				       device->backend, device->domain, device->number);
	struct xt_words interfaces = { 0 };

	if (!is_disk &&
	    xt_words_list_dir(&interfaces, AT_FDCWD, make_path("%s/net", folder.text).text, "") ==
		    0 &&
	    interfaces.count)
		folder = make_path("%s/net/%s", folder.text, *interfaces.list);
	xt_words_release(&interfaces);
	/* What the backend sends, the guest receives. */
	counters->has_bytes = read_counter(folder.text, is_disk ? "rd_sect" : "tx_bytes", unit,
					   &counters->in_bytes) &&
			      read_counter(folder.text, is_disk ? "wr_sect" : "rx_bytes", unit,
					   &counters->out_bytes);
	if (device->backing_major)
		read_block_stat(root, device, counters);
}
