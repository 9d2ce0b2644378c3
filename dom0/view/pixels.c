#include "dom0/view/pixels.h"

#include <math.h>

struct xt_grid xt_grid_fit(uint64_t from_time, uint64_t to_time, uint64_t max_columns)
{
	unsigned int shift = 0;

	while ((to_time >> shift) - (from_time >> shift) >= max_columns)
		shift++;
	return (struct xt_grid){ from_time >> shift, (to_time >> shift) - (from_time >> shift) + 1,
				 shift };
}

/* If the mix is full, its smallest share moves to "other". So no share is ever overstated. */
static void add_value(struct xt_mix *mix, uint16_t value, float share)
{
	size_t smallest = 0;

	for (size_t i = 0; i < XT_MIX_VALUES; i++) {
		if (mix->values[i] == value || mix->shares[i] == 0) {
			mix->values[i] = value;
			mix->shares[i] += share;
			return;
		}
		smallest = mix->shares[i] < mix->shares[smallest] ? i : smallest;
	}
	mix->other += mix->shares[smallest];
	mix->values[smallest] = value;
	mix->shares[smallest] = share;
}

void xt_mix_add(struct xt_mix *mix, uint16_t value, float share)
{
	if (value < XT_VALUE_NOTHING && share > 0)
		add_value(mix, value, share);
	else if (value == XT_VALUE_OTHER)
		mix->other += share;
	else if (value == XT_VALUE_UNKNOWN)
		mix->unknown += share;
	else if (value == XT_VALUE_LOST)
		mix->lost += share;
}

/* Round half to even, or each level of the overview would inflate the shares. */
static uint8_t round_share(float share)
{
	return share > 0 ? xt_max(xt_min(lrintf(XT_WHOLE_SHARE * share), XT_WHOLE_SHARE), 1) : 0;
}

static size_t count_greater(const struct xt_mix *mix, size_t own)
{
	size_t count = 0;

	for (size_t i = 0; i < XT_MIX_VALUES; i++)
		count += mix->shares[i] > mix->shares[own] ||
			 (mix->shares[i] == mix->shares[own] && i < own);
	return count;
}

struct xt_pixel xt_mix_finish(const struct xt_mix *mix)
{
	struct xt_pixel pixel = { .unknown = round_share(mix->unknown),
				  .lost = round_share(mix->lost),
				  .events = mix->events };
	float other = mix->other;
	size_t kept = 0;

	for (size_t i = 0; i < XT_MIX_VALUES && mix->shares[i] > 0; i++) {
		if (mix->shares[XT_PIXEL_VALUES] > 0 && count_greater(mix, i) >= XT_PIXEL_VALUES) {
			other += mix->shares[i];
			continue;
		}

		size_t at = kept++;
		for (; at && pixel.values[at - 1] > mix->values[i]; at--) {
			pixel.values[at] = pixel.values[at - 1];
			pixel.shares[at] = pixel.shares[at - 1];
		}
		pixel.values[at] = mix->values[i];
		pixel.shares[at] = round_share(mix->shares[i]);
	}
	pixel.other = round_share(other);
	return pixel;
}

struct xt_pixel xt_pixels_join(const struct xt_pixel pair[2])
{
	const float half = 0.5F / XT_WHOLE_SHARE;
	struct xt_mix mix = { .events = xt_min((uint64_t)pair[0].events + pair[1].events,
					       UINT32_MAX) };

	XT_EACH (pixel, pair, 2) {
		for (size_t i = 0; i < XT_PIXEL_VALUES; i++)
			xt_mix_add(&mix, pixel->values[i], half * (float)pixel->shares[i]);
		mix.other += half * (float)pixel->other;
		mix.unknown += half * (float)pixel->unknown;
		mix.lost += half * (float)pixel->lost;
	}
	return xt_mix_finish(&mix);
}
