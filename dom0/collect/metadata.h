/*
 * The metadata set: the latest state of everything that a session describes
 *
 * Every output takes its metadata records from here: all of them when it begins, and then
 * what has changed. Any thread may call.
 */
#pragma once

#include "formats/xentrace/kv.h"

enum {
	/* Past this the oldest retired record goes, so a rebooting guest cannot fill memory. */
	XT_METADATA_MAX_RETIRED = 1024,
};

struct xt_metadata;

/* @changed, if not NULL, is a call to make after each change. */
struct xt_metadata *xt_metadata_create(void (*changed)(void *context), void *context);
void xt_metadata_destroy(struct xt_metadata *metadata); /* accepts NULL */

/*
 * Store a copy of @item in place of the one that has @key. A retired key/value record tells of the
 * past, such as a domain that has gone, and is never replaced.
 */
void xt_metadata_put(struct xt_metadata *metadata, const char *key, const struct xt_kv *item,
		     bool retired);

/* Between these, changes make only one call of @changed, at the end. Nothing there may wait. */
void xt_metadata_begin_batch(struct xt_metadata *metadata);
void xt_metadata_end_batch(struct xt_metadata *metadata);

/*
 * Append the records of what has changed after the edition @since, and with @and_current also
 * of all that is not retired. Returns the present edition; the one before the first is 0.
 */
uint64_t xt_metadata_encode(struct xt_metadata *metadata, uint64_t since, bool and_current,
			    struct xt_buffer *records);
