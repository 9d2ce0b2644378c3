/*
 * The decoder: from an event's id and payload to its name and values, on one platform
 *
 * It remembers which layouts suit each id and length, so it belongs to one thread.
 */
#pragma once

#include "formats/types/schema_registry.h"
#include "formats/types/values.h"

/* What is known of the host that recorded. */
struct xt_platform {
	uint32_t least_release; /* 0 and XT_RELEASE_NEWEST, if nothing is */
	uint32_t most_release;
	enum xt_vendor vendor;
	uint8_t long_bytes;
	uint8_t word_bytes; /* for showing a payload raw */
};

/* Why an event was not decoded in full. */
enum xt_decode_stat {
	XT_UNDESCRIBED,
	XT_FITS_NO_LAYOUT,
	XT_NEEDS_RELEASE,
	XT_NEEDS_VENDOR,
	XT_DECODE_STAT_COUNT,
};

struct xt_decode_stats {
	uint64_t counts[XT_DECODE_STAT_COUNT];
	uint32_t lowest_ids[XT_DECODE_STAT_COUNT];
};

/* An id and a length, resolved. It is valid until the next xt_decoder_find(). */
struct xt_event_type_ref {
	const struct xt_event_type *type; /* or NULL */
	char name[XT_MAX_NAME_BYTES + 1]; /* with no type, the id in hexadecimal */
	uint8_t name_len;

	uint32_t id;
	uint32_t payload_bytes;
	/* A bit for each layout: those to try, and those that need the release or the vendor. */
	uint64_t candidates;
	uint64_t need_release;
	uint64_t need_vendor;
	bool has_plan; /* for the first candidate */
	struct xt_plan plan;
};

struct xt_decoder;

/* It borrows @schemas. NULL means no memory. */
struct xt_decoder *xt_decoder_create(const struct xt_schema_registry *schemas,
				     const struct xt_platform *platform);
void xt_decoder_destroy(struct xt_decoder *decoder); /* accepts NULL */

/*
 * A payload has at most XT_MAX_EVENT_BYTES. Asking for another id or length than last time spoils
 * the values that xt_decoder_decode() gave.
 */
const struct xt_event_type_ref *xt_decoder_find(struct xt_decoder *decoder, uint32_t id,
						size_t payload_bytes);

/*
 * The values of @payload, whose length @ref was found for; or its raw words, if no layout
 * fits. They are valid until the next call. NULL means no memory.
 */
const struct xt_values *xt_decoder_decode(struct xt_decoder *decoder,
					  const struct xt_event_type_ref *ref, const void *payload);

/* Add to @sum the events that xt_decoder_decode() could not decode in full. */
void xt_decoder_add_decode_stats(const struct xt_decoder *decoder, struct xt_decode_stats *sum);

/* Whether @layout is sure to hold on @platform, leaving aside the id and the length. */
bool xt_layout_suits(const struct xt_layout *layout, const struct xt_platform *platform);

bool xt_values_are_raw(const struct xt_values *values);

/* The structure by which a payload is shown raw. */
const struct xt_member *xt_raw_structure(uint8_t word_bytes);
