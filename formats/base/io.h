/* File descriptors, without short transfers and EINTR. Each returns 0, or -1 with errno set. */
#pragma once

#include <sys/types.h>

#include "formats/base/common.h"

enum {
	XT_MAX_PASSED_FDS = 4,
};

int xt_write_all(int fd, const void *data, size_t len);
int xt_pwrite_all(int fd, const void *data, size_t len, uint64_t offset);

/* Meeting the end of the file first is ENODATA. */
int xt_pread_all(int fd, void *data, size_t len, uint64_t offset);

/* One packet with descriptors, on a Unix socket. Neither waits. */
int xt_send_with_fds(int socket, const void *data, size_t len, const int *fds, size_t fd_count);
/* It returns what recv() does. Those of @fds that did not come are -1. */
ssize_t xt_receive_with_fds(int socket, void *data, size_t len, int *fds, size_t fd_count);

/* A socket for packets, which does not block, in place of any at @path. Returns it, or -1. */
int xt_listen_for_packets(const char *path);

/* Open something in place of a closed stdin, stdout or stderr, so that no file of ours takes it. */
void xt_fill_standard_streams(void);

/* Close all but stdin, stdout, stderr and those in @kept, which may have -1. */
void xt_close_all_but(const int *kept, size_t count);

/* Close *@fd unless it is negative, and make it -1. Leaves errno alone. */
void xt_close(int *fd);

/* An eventfd that only wakes: it never blocks, and its signals do not add up. */
int xt_eventfd_create(void);
void xt_eventfd_signal(int event_fd);
void xt_eventfd_silence(int event_fd);

/* The first word of a file such as those of /proc, or false. */
bool xt_read_word(const char *path, char word[64]);

/* Raise the limit on open files as far as we may. */
void xt_allow_many_files(void);

/* A file, or a folder with all in it. It follows no link, and stays on one file system. */
int xt_remove_tree(const char *path);
