/* The user's cache, in ~/.cache/xentrail. What gives a descriptor gives -1 for any failure. */
#pragma once

#include "formats/base/common.h"

int xt_cache_folder_open(const char *name, bool may_create);

/* These accept a @folder of -1. Another user's file is not opened, and an old one is replaced. */
int xt_cache_folder_open_file(int folder, const char *name);
int xt_cache_folder_create_file(int folder, const char *name);

/* Nothing tells us when a trace is deleted, so the oldest files go. It closes @folder. */
void xt_cache_folder_prune(int folder, uint64_t most_bytes);
