/*
 * The copy of one host's store
 *
 * It grows in a hidden folder, which readers pass over, and takes the host's name once all of it is
 * on the disk. A file that is there in part goes on from its length.
 */
#pragma once

#include "dom0/session/pool/ssh_channel.h"

struct xt_copy_file {
	char *path;
	uint64_t bytes;
};

/* Start it as XT_COPY_NONE. */
struct xt_copy {
	int dir;
	int file;
	struct xt_copy_file *files;
	size_t count;
	size_t next;
	uint64_t awaited_bytes; /* of the open file */
	uint64_t done_bytes;
	uint64_t all_bytes;
};

#define XT_COPY_NONE ((struct xt_copy){ -1, -1 })

/* The host chose @file, so it is checked. */
int xt_copy_expect(struct xt_copy *copy, const struct xt_kv *file, struct xt_error *err);

/* After the list. */
int xt_copy_begin(struct xt_copy *copy, int pool, const char *host, struct xt_error *err);

/* Ask for the next incomplete file. If none is awaited afterwards, the copy is complete. */
int xt_copy_go_on(struct xt_copy *copy, struct xt_ssh_channel *channel, uint64_t reserve_bytes,
		  struct xt_error *err);
int xt_copy_take(struct xt_copy *copy, struct xt_span data, struct xt_error *err);
int xt_copy_finish(struct xt_copy *copy, int pool, const char *host, struct xt_error *err);
void xt_copy_release(struct xt_copy *copy);
