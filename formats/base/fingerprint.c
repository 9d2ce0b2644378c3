#include "formats/base/fingerprint.h"
#include "formats/base/hash.h"

#include "formats/base/clock.h"
#include "formats/base/io.h"

int xt_fingerprint_take(int fd, uint64_t size, uint64_t *fingerprint)
{
	uint8_t ends[2 * XT_FINGERPRINT_END_BYTES];
	size_t len = xt_min(size, XT_FINGERPRINT_END_BYTES);

	if (xt_pread_all(fd, ends, len, 0) || xt_pread_all(fd, ends + len, len, size - len))
		return -1;
	*fingerprint = xt_fnv1a(XT_FNV1A_START, ends, 2 * len);
	return 0;
}

int xt_file_version_take(struct xt_file_version *version, int fd, const struct stat *file)
{
	*version = (struct xt_file_version){ file->st_dev, file->st_ino, file->st_size,
					     xt_timespec_to_ns(file->st_mtim) };
	return xt_fingerprint_take(fd, version->size, &version->fingerprint);
}

bool xt_file_version_holds(const struct xt_file_version *version, int fd)
{
	uint64_t fingerprint = 0;
	struct stat now;

	if (fstat(fd, &now) || now.st_dev != version->device || now.st_ino != version->inode)
		return false;
	if ((uint64_t)now.st_size == version->size)
		return xt_timespec_to_ns(now.st_mtim) == version->modified_ns;
	return xt_fingerprint_take(fd, version->size, &fingerprint) == 0 &&
	       fingerprint == version->fingerprint;
}
