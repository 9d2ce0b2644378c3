#include "dom0/collect/catalog.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct listing {
	char key[64];
	struct xt_item item;
	uint64_t edition;
	bool retired;
};

struct xt_catalog {
	void (*changed)(void *context);
	void *context;

	pthread_mutex_t lock; /* for all below; nothing else is taken under it */
	struct listing *listings;
	size_t count;
	size_t retired_count;
	uint64_t edition;
};

struct xt_catalog *xt_catalog_create(void (*changed)(void *context), void *context)
{
	struct xt_catalog *catalog = calloc(1, sizeof(*catalog));

	if (catalog) {
		catalog->changed = changed;
		catalog->context = context;
		pthread_mutex_init(&catalog->lock, NULL);
	}
	return catalog;
}

void xt_catalog_destroy(struct xt_catalog *catalog)
{
	if (!catalog)
		return;
	for (size_t i = 0; i < catalog->count; i++)
		xt_item_release(&catalog->listings[i].item);
	free(catalog->listings);
	pthread_mutex_destroy(&catalog->lock);
	free(catalog);
}

static struct listing *find_or_add(struct xt_catalog *catalog, const char *key)
{
	for (size_t i = 0; i < catalog->count; i++) {
		if (!catalog->listings[i].retired && strcmp(catalog->listings[i].key, key) == 0)
			return &catalog->listings[i];
	}

	struct listing *listing =
		xt_array_grow(&catalog->listings, catalog->count, sizeof(*listing));
	if (listing) {
		catalog->count++;
		snprintf(listing->key, sizeof(listing->key), "%s", key);
	}
	return listing;
}

static void forget_oldest_retired(struct xt_catalog *catalog)
{
	struct listing *oldest = NULL;

	for (size_t i = 0; i < catalog->count; i++) {
		struct listing *listing = &catalog->listings[i];

		if (listing->retired && (!oldest || listing->edition < oldest->edition))
			oldest = listing;
	}
	if (!oldest)
		return;
	xt_item_release(&oldest->item);
	catalog->count--;
	catalog->retired_count--;
	memmove(oldest, oldest + 1,
		(catalog->listings + catalog->count - oldest) * sizeof(*oldest));
}

void xt_catalog_put(struct xt_catalog *catalog, const char *key, const struct xt_item *item,
		    bool retired)
{
	pthread_mutex_lock(&catalog->lock);
	struct listing *listing = find_or_add(catalog, key);
	bool is_news = listing && (retired || !xt_item_equal(&listing->item, item));
	if (is_news) {
		xt_item_copy(&listing->item, item);
		listing->edition = ++catalog->edition;
		listing->retired = retired;
		if (retired && ++catalog->retired_count > XT_CATALOG_MAX_RETIRED)
			forget_oldest_retired(catalog);
	}
	pthread_mutex_unlock(&catalog->lock);

	if (is_news && catalog->changed)
		catalog->changed(catalog->context);
}

uint64_t xt_catalog_encode(struct xt_catalog *catalog, uint64_t since, bool and_current,
			   struct xt_buffer *records)
{
	pthread_mutex_lock(&catalog->lock);
	uint64_t edition = catalog->edition;
	for (size_t i = 0; (and_current || edition > since) && i < catalog->count; i++) {
		const struct listing *listing = &catalog->listings[i];

		if (listing->edition > since || (and_current && !listing->retired))
			xt_item_encode(&listing->item, records);
	}
	pthread_mutex_unlock(&catalog->lock);
	return edition;
}
