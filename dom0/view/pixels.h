/*
 * Pixels: what one lane did in one column of time
 *
 * A value is a CPU's domain, a vCPU's runstate, or the number of a guest's thread. Being idle or
 * blocked is no value, and is what the shares leave over.
 */
#pragma once

#include "formats/base/common.h"

enum {
	XT_PIXEL_VALUES = 3,
	XT_MIX_VALUES = 6,
	XT_WHOLE_SHARE = 255,
};

enum xt_special_value {
	XT_VALUE_NOTHING = 0xfffc,
	XT_VALUE_OTHER,
	XT_VALUE_UNKNOWN,
	XT_VALUE_LOST, /* it is drawn over the others */
};

/* No share is rounded down to 0, so that nothing brief vanishes. page/picture.js reads these. */
struct xt_pixel {
	uint16_t values[XT_PIXEL_VALUES]; /* the greatest, in the order of their numbers */
	uint8_t shares[XT_PIXEL_VALUES];
	uint8_t other;
	uint8_t unknown;
	uint8_t lost;
	uint32_t events;
};

/* A pixel that is being accumulated, with shares from 0 to 1. Start it zeroed. */
struct xt_mix {
	uint16_t values[XT_MIX_VALUES];
	float shares[XT_MIX_VALUES];
	float other;
	float unknown;
	float lost;
	uint32_t events;
};

/* Columns of 2^shift cycles, on multiples of that, so that panning changes no pixel. */
struct xt_grid {
	uint64_t first; /* in columns since the trace began */
	uint64_t count;
	unsigned int shift;
};

/* The finest that covers the range with @max_columns, which is 2 or more. */
struct xt_grid xt_grid_fit(uint64_t from_time, uint64_t to_time, uint64_t max_columns);

static inline uint64_t xt_grid_time(const struct xt_grid *grid, uint64_t column)
{
	return (grid->first + column) << grid->shift;
}

void xt_mix_add(struct xt_mix *mix, uint16_t value, float share);
struct xt_pixel xt_mix_finish(const struct xt_mix *mix);

/* Merge two adjacent pixels into one. */
struct xt_pixel xt_pixels_join(const struct xt_pixel pair[2]);
