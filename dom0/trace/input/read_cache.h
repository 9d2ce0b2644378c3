/* Reading a source mostly forwards, a large block at a time. */
#pragma once

#include "dom0/trace/input/source.h"

enum {
	XT_CACHE_BYTES = 256 * 1024,
};

/* Fill in the source, and zero the rest. */
struct xt_cache {
	struct xt_source *source;
	uint64_t offset;
	size_t len;
	uint32_t words[XT_CACHE_BYTES / 4];
};

/*
 * The @len bytes at @offset, as words in this machine's order, aligned and valid until the next
 * call; NULL after an error. They must lie within the source, and be no more than XT_CACHE_BYTES.
 */
const uint32_t *xt_cache_borrow(struct xt_cache *cache, uint64_t offset, size_t len,
				struct xt_error *err);
