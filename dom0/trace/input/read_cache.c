#include "dom0/trace/input/read_cache.h"

const uint32_t *xt_cache_borrow(struct xt_cache *cache, uint64_t offset, size_t len,
				struct xt_error *err)
{
	/* After damage, windows may be aligned differently than before. */
	if (offset < cache->offset || offset + len > cache->offset + cache->len ||
	    (offset - cache->offset) % sizeof(*cache->words)) {
		cache->offset = offset;
		cache->len = xt_min(sizeof(cache->words), cache->source->size - offset);
		if (xt_source_read_words(cache->source, cache->words, cache->len, offset, err)) {
			cache->len = 0;
			return NULL;
		}
	}
	return cache->words + (offset - cache->offset) / sizeof(*cache->words);
}
