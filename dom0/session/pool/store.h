/*
 * A store: where a host keeps its part of a pool's capture, until that has been copied
 *
 *   $TMPDIR/xentrail-ID/data/...   what `record` writes
 *                      /status     its exit status; locked by the remote helper until it is known
 */
#pragma once

#include <limits.h>

#include "formats/base/error.h"

enum {
	XT_STORE_ID_DIGITS = 16,
};

struct xt_store {
	char path[PATH_MAX];
	int data;
	int status;
};

typedef void xt_store_lister(void *context, const char *path, uint64_t bytes);

/* Whether it leads down from a folder, and nowhere else. */
bool xt_store_is_path(const char *path);

int xt_store_create(struct xt_store *store, const char *id, struct xt_error *err);
int xt_store_open(struct xt_store *store, const char *id, struct xt_error *err);
void xt_store_close(struct xt_store *store);

void xt_store_set_status(struct xt_store *store, int status);
/* Whether another remote helper is still recording to it. That one is then told to stop. */
bool xt_store_is_busy(const struct xt_store *store);
bool xt_store_get_status(const struct xt_store *store, uint64_t *status);

/* The plain files among its data. */
int xt_store_list(const struct xt_store *store, xt_store_lister *list, void *context,
		  struct xt_error *err);
int xt_store_remove(struct xt_store *store, struct xt_error *err);
