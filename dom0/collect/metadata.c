#include "dom0/collect/metadata.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct listing {
	char key[64];
	struct xt_kv item;
	uint64_t edition;
	bool retired;
};

struct xt_metadata {
	void (*changed)(void *context);
	void *context;
	atomic_int open_batches;

	pthread_mutex_t lock; /* for all below; nothing else is taken under it */
	struct listing *listings;
	size_t count;
	size_t retired_count;
	uint64_t edition;
};

struct xt_metadata *xt_metadata_create(void (*changed)(void *context), void *context)
{
	struct xt_metadata *metadata = calloc(1, sizeof(*metadata));

	if (metadata) {
		metadata->changed = changed;
		metadata->context = context;
		pthread_mutex_init(&metadata->lock, NULL);
	}
	return metadata;
}

void xt_metadata_destroy(struct xt_metadata *metadata)
{
	if (!metadata)
		return;
	for (size_t i = 0; i < metadata->count; i++)
		xt_kv_release(&metadata->listings[i].item);
	free(metadata->listings);
	pthread_mutex_destroy(&metadata->lock);
	free(metadata);
}

static struct listing *find_or_add(struct xt_metadata *metadata, const char *key)
{
	for (size_t i = 0; i < metadata->count; i++) {
		if (!metadata->listings[i].retired && strcmp(metadata->listings[i].key, key) == 0)
			return &metadata->listings[i];
	}

	struct listing *listing =
		xt_array_grow(&metadata->listings, metadata->count, sizeof(*listing));
	if (listing) {
		metadata->count++;
		snprintf(listing->key, sizeof(listing->key), "%s", key);
	}
	return listing;
}

static void forget_oldest_retired(struct xt_metadata *metadata)
{
	struct listing *oldest = NULL;

	XT_EACH (listing, metadata->listings, metadata->count) {
		if (listing->retired && (!oldest || listing->edition < oldest->edition))
			oldest = listing;
	}
	if (!oldest)
		return;
	xt_kv_release(&oldest->item);
	metadata->count--;
	metadata->retired_count--;
	memmove(oldest, oldest + 1,
		(metadata->listings + metadata->count - oldest) * sizeof(*oldest));
}

void xt_metadata_put(struct xt_metadata *metadata, const char *key, const struct xt_kv *item,
		     bool retired)
{
	pthread_mutex_lock(&metadata->lock);
	struct listing *listing = find_or_add(metadata, key);
	bool is_news = listing && (retired || !xt_kv_equal(&listing->item, item));
	if (is_news) {
		xt_kv_copy(&listing->item, item);
		listing->edition = ++metadata->edition;
		listing->retired = retired;
		if (retired && ++metadata->retired_count > XT_METADATA_MAX_RETIRED)
			forget_oldest_retired(metadata);
	}
	pthread_mutex_unlock(&metadata->lock);

	if (is_news && metadata->changed && !metadata->open_batches)
		metadata->changed(metadata->context);
}

void xt_metadata_begin_batch(struct xt_metadata *metadata)
{
	metadata->open_batches++;
}

void xt_metadata_end_batch(struct xt_metadata *metadata)
{
	if (!--metadata->open_batches && metadata->changed)
		metadata->changed(metadata->context);
}

uint64_t xt_metadata_encode(struct xt_metadata *metadata, uint64_t since, bool and_current,
			    struct xt_buffer *records)
{
	pthread_mutex_lock(&metadata->lock);
	uint64_t edition = metadata->edition;
	for (size_t i = 0; (and_current || edition > since) && i < metadata->count; i++) {
		const struct listing *listing = &metadata->listings[i];

		if (listing->edition > since || (and_current && !listing->retired))
			xt_kv_encode(&listing->item, records);
	}
	pthread_mutex_unlock(&metadata->lock);
	return edition;
}
