#include "guest-agent/debug/memory.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/uio.h>

#include "formats/base/io.h"
#include "guest-agent/arch/arch.h"

static void restore_from_file(pid_t pid, const struct xt_mapping *mapping, uint64_t address,
			      uint8_t *bytes, size_t len)
{
	uint64_t from = xt_max(address, mapping->start);
	uint64_t to = xt_min(address + len, mapping->end);
	int fd = from < to ? open(xt_mapping_link(pid, mapping).text, O_RDONLY | O_CLOEXEC) : -1;

	for (uint64_t at = from; fd >= 0 && at < to; at++) {
		if (bytes[at - address] == xt_arch.trap_byte)
			xt_pread_all(fd, &bytes[at - address], 1,
				     at - mapping->start + mapping->offset);
	}
	xt_close(&fd);
}

bool xt_memory_is_code(pid_t pid, uint64_t address)
{
	struct xt_maps maps = { pid };

	xt_maps_read(&maps);

	bool is_code = xt_maps_search(&maps, address);
	xt_maps_clear(&maps);
	return is_code;
}

/* The address is another process's. */
static struct iovec describe_far(uint64_t address, size_t len)
{
	return (struct iovec){ (void *)address, len }; /* NOLINT(performance-no-int-to-ptr) */
}

size_t xt_memory_read(pid_t pid, uint64_t address, uint8_t *bytes, size_t len)
{
	const struct iovec far = describe_far(address, len);
	ssize_t got = process_vm_readv(pid, &(struct iovec){ bytes, len }, 1, &far, 1, 0);
	struct xt_maps maps = { pid };

	if (got <= 0)
		return 0;
	if (memchr(bytes, xt_arch.trap_byte, got))
		xt_maps_read(&maps);
	for (size_t i = 0; i < maps.count; i++)
		restore_from_file(pid, &maps.mappings[i], address, bytes, got);
	xt_maps_clear(&maps);
	return got;
}

int xt_memory_write(pid_t pid, uint64_t address, struct xt_span bytes, struct xt_error *err)
{
	const struct iovec near = { (void *)bytes.data, bytes.len };
	const struct iovec far = describe_far(address, bytes.len);

	if (process_vm_writev(pid, &near, 1, &far, 1, 0) == (ssize_t)bytes.len)
		return 0;
	return XT_FAIL(err, EFAULT, "break-read-only",
		       "the process cannot write at %#" PRIx64 ", and so neither may a debugger",
		       address);
}

/* Through the process's own link, so that what is opened is what was compared. */
static int open_if_run(pid_t pid, const char *path)
{
	char seen_from_here[PATH_MAX + 32];
	struct xt_maps maps = { pid };
	struct stat wanted;
	struct stat mapped;
	int fd = -1;

	snprintf(seen_from_here, sizeof(seen_from_here), "/proc/%d/root/%s", pid, path);

	bool exists = stat(seen_from_here, &wanted) == 0;
	xt_maps_read(&maps);
	for (size_t i = 0; fd < 0 && i < maps.count; i++) {
		const struct xt_mapping *mapping = &maps.mappings[i];
		struct xt_proc_path link = xt_mapping_link(pid, mapping);

		if (!mapping->path || stat(link.text, &mapped) || !S_ISREG(mapped.st_mode))
			continue;
		if (strcmp(mapping->path, path) == 0 ||
		    (exists && mapped.st_dev == wanted.st_dev && mapped.st_ino == wanted.st_ino))
			fd = open(link.text, O_RDONLY | O_CLOEXEC);
	}
	xt_maps_clear(&maps);
	return fd;
}

static bool is_harmless(pid_t pid, const char *path)
{
	struct xt_proc_path own = xt_proc_path("%d/", pid);

	if (strcmp(path, xt_proc_path("%d/task/%d/maps", pid, pid).text) == 0)
		return true;
	if (strncmp(path, own.text, strlen(own.text)) == 0)
		return strcmp(path + strlen(own.text), "maps") == 0 ||
		       strcmp(path + strlen(own.text), "auxv") == 0;
	return strncmp(path, XT_BUILD_ID_DIR, strlen(XT_BUILD_ID_DIR)) == 0 && !strstr(path, "..");
}

int xt_memory_open_file(pid_t pid, const char *path, struct xt_error *err)
{
	int fd = is_harmless(pid, path) ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)
					: open_if_run(pid, path);

	return fd >= 0 ? fd
		       : XT_FAIL(err, ENOENT, "break-no-file", "the process does not run %.200s",
				 path);
}
