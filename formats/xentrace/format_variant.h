/*
 * The forms that a capture's bytes can have
 *
 * Nothing in a capture names its form, so we tell it from the first bytes. Xen 3.0 and 3.1 had
 * no windows, and records of one size, with five values as wide as the host's long:
 *
 *   36 bytes:  | CPU:4 | TSC:8 | event:4 | D1 to D5: 4 each |
 *   60 bytes:  | CPU:4 | TSC:8 | event:4 | padding:4 | D1 to D5: 8 each |
 */
#pragma once

#include "formats/xentrace/record.h"

enum {
	XT_LEGACY_V3_NARROW_BYTES = 36,
	XT_LEGACY_V3_WIDE_BYTES = 60,
	XT_LEGACY_V3_VALUES = 5,
	/* More than this would not change what xt_format_variant_detect() says. */
	XT_FORMAT_VARIANT_SAMPLE_BYTES = 64 * 1024,
};

/* Zeroed, it is today's stream in this machine's byte order. */
struct xt_format_variant {
	bool is_swapped; /* in today's stream, each word of four bytes is */
	uint32_t old_record_bytes;
};

/* A record of either form, taken apart. */
struct xt_plain_record {
	uint32_t event;
	bool has_tsc;
	uint64_t tsc;			      /* or 0 */
	uint64_t values[XT_RECORD_MAX_WORDS]; /* 0 where the record has none */
};

/* Whether @start begins with a window's header, which settles the form with no larger sample. */
bool xt_format_variant_begins_with_window(struct xt_span start);

/* Whether a window's header, in either byte order, is anywhere in @bytes. */
bool xt_format_variant_has_window(struct xt_span bytes);

/* Bytes of no known form give a zeroed one. */
struct xt_format_variant xt_format_variant_detect(struct xt_span start);

/* Such as "big-endian", or NULL for a zeroed form. */
const char *xt_format_variant_describe(struct xt_format_variant form);

void xt_swap_words(uint32_t *words, size_t count);

/* Read form.old_record_bytes at @bytes. Returns whether Xen could have written them. */
bool xt_legacy_v3_record_decode(struct xt_format_variant form, const uint8_t *bytes, uint32_t *cpu,
				struct xt_plain_record *record);
