/*
 * A file's fingerprint: a hash of its first and last 4 KiB
 *
 * It tells one capture from another at the cost of two reads. Manifests store it, so it cannot
 * change. docs/formats.md defines it.
 */
#pragma once

#include <sys/stat.h>

#include "formats/base/common.h"

enum {
	XT_FINGERPRINT_END_BYTES = 4096,
};

/* Of the first @size bytes of @fd. Returns 0, or -1 with errno set. */
int xt_fingerprint_take(int fd, uint64_t size, uint64_t *fingerprint);

/* A regular file, as it was when its reading began. */
struct xt_file_version {
	dev_t device;
	ino_t inode;
	uint64_t size;
	uint64_t modified_ns;
	uint64_t fingerprint;
};

/* @file is what fstat() said of @fd. Returns 0, or -1 with errno set. */
int xt_file_version_take(struct xt_file_version *version, int fd, const struct stat *file);

/* Whether @fd is that file, and is as it was or has only grown, as one that is recorded does. */
bool xt_file_version_holds(const struct xt_file_version *version, int fd);
