/* What a capture says about itself: its metadata records, with the latest word on each thing. */
#pragma once

#include "formats/xentrace/kv.h"

enum {
	/* Memory must not grow with the trace, so key/value records beyond this are only counted.
	 */
	XT_DESCRIPTION_MAX_BYTES = 16 * 1024 * 1024,
};

/* Start it zeroed. */
struct xt_description {
	struct xt_kv *items;	/* in the order of their first mention */
	uint64_t *mention_tscs; /* for each, how far the capture had come at its last mention */
	size_t count;
	size_t bytes;
	uint64_t left_out;
	/* For each domain id, 1 + the place of its latest key/value record, or 0. */
	uint32_t *place_of_domain;
};

/* It copies @item. Returns 0 or -ENOMEM. */
int xt_description_add(struct xt_description *description, const struct xt_kv *item, uint64_t tsc);
/* Free what only adding needs, since a trace may have thousands of descriptions. */
void xt_description_close(struct xt_description *description);
void xt_description_release(struct xt_description *description);

/* The first of its kind, or NULL. */
const struct xt_kv *xt_description_borrow(const struct xt_description *description,
					  const char *kind);

/* The host's clock rate, or 0 if it is not stated. */
uint32_t xt_description_find_khz(const struct xt_description *description);

/* A value of the first key/value record of @kind, or NULL. */
const char *xt_description_borrow_text(const struct xt_description *description, const char *kind,
				       const char *key);
