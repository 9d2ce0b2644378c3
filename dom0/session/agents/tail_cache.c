#include "dom0/session/agents/tail_cache.h"

#include <stdlib.h>

struct xt_cached_packet {
	struct xt_cached_packet *next;
	struct xt_packet head;
	uint8_t bytes[];
};

static void drop_oldest(struct xt_packet_queue *queue)
{
	struct xt_cached_packet *oldest = queue->oldest;

	queue->oldest = oldest->next;
	queue->bytes -= sizeof(*oldest) + oldest->head.bytes;
	free(oldest);
}

static void trim(struct xt_packet_queue *queue, uint64_t max_bytes)
{
	while (queue->oldest && queue->bytes > max_bytes)
		drop_oldest(queue);
}

int xt_tail_cache_add(struct xt_tail_cache *cache, bool is_ahead, const struct xt_packet *head,
		      struct xt_span packet, uint64_t max_bytes)
{
	struct xt_packet_queue *queue = is_ahead ? &cache->ahead : &cache->in_order;
	struct xt_cached_packet *added = malloc(sizeof(*added) + packet.len);

	if (!added)
		return -ENOMEM;
	*added = (struct xt_cached_packet){ .head = *head };
	memcpy(added->bytes, packet.data, packet.len);
	*(queue->oldest ? &queue->newest->next : &queue->oldest) = added;
	queue->newest = added;
	queue->bytes += sizeof(*added) + packet.len;
	while (!is_ahead && cache->ahead.oldest && cache->ahead.oldest->head.serial <= head->serial)
		drop_oldest(&cache->ahead);
	trim(&cache->ahead, max_bytes / 2);
	trim(&cache->in_order, max_bytes - cache->ahead.bytes);
	return 0;
}

static int pour(const struct xt_packet_queue *queue, struct xt_node_dir *node_dir,
		struct xt_error *err)
{
	for (const struct xt_cached_packet *at = queue->oldest; at; at = at->next) {
		if (at->head.serial < node_dir->next_serial)
			continue;

		int result = xt_node_dir_add_packet(
			node_dir, &at->head, (struct xt_span){ at->bytes, at->head.bytes }, err);
		if (result < 0)
			return result == -EBADMSG ? 0 : result;
	}
	return 0;
}

int xt_tail_cache_pour(const struct xt_tail_cache *cache, struct xt_node_dir *node_dir,
		       bool may_be_pulled, struct xt_error *err)
{
	int result = pour(&cache->in_order, node_dir, err);

	return result || may_be_pulled ? result : pour(&cache->ahead, node_dir, err);
}

void xt_tail_cache_release(struct xt_tail_cache *cache)
{
	trim(&cache->in_order, 0);
	trim(&cache->ahead, 0);
}
