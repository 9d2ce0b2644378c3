/* The user's cache, in ~/.cache/xentrail. What gives a descriptor gives -1 for any failure. */
#pragma once

#include "formats/base/common.h"

int xt_cache_dir_open(const char *name, bool may_create);

/* These accept a @dir of -1. Another user's file is not opened, and an old one is replaced. */
int xt_cache_dir_open_file(int dir, const char *name);
int xt_cache_dir_create_file(int dir, const char *name);

/* Nothing tells us when a trace is deleted, so the oldest files go. It closes @dir. */
void xt_cache_dir_prune(int dir, uint64_t max_bytes);
