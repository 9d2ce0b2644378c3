#include "dom0/session/agents/tail_cache.h"

#include <stdlib.h>

struct xt_cached_packet {
	struct xt_cached_packet *next;
	struct xt_packet head;
	uint8_t bytes[];
};

static void drop_oldest(struct xt_tail_cache *cache)
{
	struct xt_cached_packet *oldest = cache->oldest;

	cache->oldest = oldest->next;
	cache->bytes -= sizeof(*oldest) + oldest->head.bytes;
	free(oldest);
}

int xt_tail_cache_add(struct xt_tail_cache *cache, const struct xt_packet *head,
		      struct xt_span packet, uint64_t max_bytes)
{
	struct xt_cached_packet *added = malloc(sizeof(*added) + packet.len);

	if (!added)
		return -ENOMEM;
	*added = (struct xt_cached_packet){ .head = *head };
	memcpy(added->bytes, packet.data, packet.len);
	*(cache->oldest ? &cache->newest->next : &cache->oldest) = added;
	cache->newest = added;
	cache->bytes += sizeof(*added) + packet.len;
	while (cache->oldest && cache->bytes > max_bytes)
		drop_oldest(cache);
	return 0;
}

int xt_tail_cache_pour(const struct xt_tail_cache *cache, struct xt_node_dir *node_dir,
		       struct xt_error *err)
{
	for (const struct xt_cached_packet *at = cache->oldest; at; at = at->next) {
		if (at->head.serial < node_dir->next_serial)
			continue;

		int result = xt_node_dir_add_packet(
			node_dir, &at->head, (struct xt_span){ at->bytes, at->head.bytes }, err);
		if (result < 0)
			return result == -EBADMSG ? 0 : result;
	}
	return 0;
}

void xt_tail_cache_release(struct xt_tail_cache *cache)
{
	while (cache->oldest)
		drop_oldest(cache);
}
