/* File descriptors, without short transfers and EINTR. Each returns 0, or -1 with errno set. */
#pragma once

#include "formats/base/common.h"

int xt_write_all(int fd, const void *data, size_t len);
int xt_pwrite_all(int fd, const void *data, size_t len, uint64_t offset);

/* Meeting the end of the file first is ENODATA. */
int xt_pread_all(int fd, void *data, size_t len, uint64_t offset);

/* Close *@fd unless it is negative, and make it -1. Leaves errno alone. */
void xt_close(int *fd);

/* A bell is an eventfd that only wakes: it never blocks, and rings do not add up. */
int xt_bell_create(void);
void xt_bell_ring(int bell);
void xt_bell_silence(int bell);

/* Raise the limit on open files as far as we may. */
void xt_allow_many_files(void);
