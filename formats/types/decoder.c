#include "formats/types/decoder.h"

#include <stdio.h>
#include <stdlib.h>

enum {
	CACHE_BITS = 10,
	/* A meaning is in one of so many places, so that two which are often used can share one. */
	CACHE_WAYS = 4,
};

struct xt_decoder {
	const struct xt_schema_registry *schemas;
	struct xt_platform platform;
	struct xt_values values;
	struct xt_decode_stats decode_stats;
	unsigned int misses;
	struct xt_event_type_ref cache[(1 << CACHE_BITS) + CACHE_WAYS];
};

const struct xt_member *xt_raw_structure(uint8_t word_bytes)
{
	static const struct xt_member words[] = {
		{ .show = XT_SHOW_HEX, .width = 32, .is_packed = true, .least_bits = 32 },
		{ .show = XT_SHOW_HEX, .width = 64, .is_packed = true, .least_bits = 64 },
	};
	static const struct xt_member lists[] = {
		{ "words", .name_len = 5, .kind = XT_ARRAY, .extent = XT_EXTENT_REST,
		  .members = &words[0], .member_count = 1 },
		{ "words", .name_len = 5, .kind = XT_ARRAY, .extent = XT_EXTENT_REST,
		  .members = &words[1], .member_count = 1 },
	};
	static const struct xt_member structures[] = {
		{ .kind = XT_STRUCT,
		  .alignments = { 1, 1 },
		  .members = &lists[0],
		  .member_count = 1 },
		{ .kind = XT_STRUCT,
		  .alignments = { 1, 1 },
		  .members = &lists[1],
		  .member_count = 1 },
	};

	return &structures[word_bytes == 8];
}

bool xt_values_are_raw(const struct xt_values *values)
{
	return values->count && (values->list->member == xt_raw_structure(4)->members ||
				 values->list->member == xt_raw_structure(8)->members);
}

struct xt_decoder *xt_decoder_create(const struct xt_schema_registry *schemas,
				     const struct xt_platform *platform)
{
	struct xt_decoder *decoder = calloc(1, sizeof(*decoder));

	if (decoder) {
		decoder->schemas = schemas;
		decoder->platform = *platform;
	}
	return decoder;
}

void xt_decoder_destroy(struct xt_decoder *decoder)
{
	if (decoder)
		xt_values_release(&decoder->values);
	free(decoder);
}

static bool suits_release(const struct xt_layout *layout, uint32_t release)
{
	return release >= layout->since && (!layout->before || release < layout->before);
}

static bool suits_all_releases(const struct xt_layout *layout, const struct xt_platform *platform)
{
	return suits_release(layout, platform->least_release) &&
	       suits_release(layout, platform->most_release);
}

bool xt_layout_suits(const struct xt_layout *layout, const struct xt_platform *platform)
{
	return suits_all_releases(layout, platform) &&
	       (!layout->vendor || layout->vendor == platform->vendor);
}

static bool may_suit(const struct xt_layout *layout, const struct xt_platform *platform)
{
	uint32_t release = xt_max(layout->since, platform->least_release);

	return release <= platform->most_release && suits_release(layout, release) &&
	       (!layout->vendor || !platform->vendor || layout->vendor == platform->vendor);
}

static struct xt_payload make_blank(const struct xt_decoder *decoder,
				    const struct xt_event_type_ref *meaning)
{
	static const uint8_t zeros[XT_MAX_EVENT_BYTES];

	return (struct xt_payload){ meaning->id,
				    { zeros, meaning->payload_bytes },
				    decoder->platform.long_bytes };
}

static bool may_fit(struct xt_decoder *decoder, const struct xt_layout *layout,
		    const struct xt_event_type_ref *meaning)
{
	struct xt_payload blank = make_blank(decoder, meaning);

	if (!xt_layout_has_id(layout, meaning->id) ||
	    (layout->has_bytes && layout->bytes != meaning->payload_bytes) ||
	    layout->payload.least_bits > 8 * meaning->payload_bytes)
		return false;
	/* Whether a fixed layout fits does not depend on the values. */
	return layout->payload.is_variable ||
	       xt_values_decode(&decoder->values, &layout->payload, &blank) != -EBADMSG;
}

static void make_plan(struct xt_decoder *decoder, struct xt_event_type_ref *meaning)
{
	const struct xt_layout *first =
		&meaning->type->layouts[__builtin_ctzll(meaning->candidates)];
	struct xt_payload blank = make_blank(decoder, meaning);

	meaning->has_plan = xt_values_decode(&decoder->values, &first->payload, &blank) == 0 &&
			    xt_plan_make(&meaning->plan, &first->payload, &decoder->values, &blank);
}

static void learn(struct xt_decoder *decoder, struct xt_event_type_ref *meaning)
{
	const struct xt_platform *platform = &decoder->platform;
	const struct xt_event_type *type =
		xt_schema_registry_find_event(decoder->schemas, meaning->id);

	meaning->type = type;
	meaning->name_len =
		type ? snprintf(meaning->name, sizeof(meaning->name), "%s", type->name)
		     : snprintf(meaning->name, sizeof(meaning->name), "0x%08x", meaning->id);
	for (size_t i = 0; type && i < type->layout_count; i++) {
		const struct xt_layout *layout = &type->layouts[i];
		uint64_t bit = (uint64_t)1 << i;

		if (!may_suit(layout, platform) || !may_fit(decoder, layout, meaning))
			continue;
		if (xt_layout_suits(layout, platform))
			meaning->candidates |= bit;
		else if (suits_all_releases(layout, platform))
			meaning->need_vendor |= bit;
		else
			meaning->need_release |= bit;
	}
	if (meaning->candidates)
		make_plan(decoder, meaning);
}

const struct xt_event_type_ref *xt_decoder_find(struct xt_decoder *decoder, uint32_t id,
						size_t payload_bytes)
{
	uint32_t hash = (id + ((uint32_t)payload_bytes << 22)) * 0x9e3779b1U >> (32 - CACHE_BITS);
	struct xt_event_type_ref *ways = &decoder->cache[hash];
	size_t way = 0;

	for (; way < CACHE_WAYS && ways[way].name_len; way++) {
		if (ways[way].id == id && ways[way].payload_bytes == payload_bytes)
			return &ways[way];
	}
	if (way == CACHE_WAYS)
		way = decoder->misses++ % CACHE_WAYS;
	ways[way] = (struct xt_event_type_ref){ .id = id, .payload_bytes = payload_bytes };
	learn(decoder, &ways[way]);
	return &ways[way];
}

static void add_decode_stat(struct xt_decode_stats *sum, enum xt_decode_stat decode_stat,
			    uint64_t count, uint32_t id)
{
	if (count && (!sum->counts[decode_stat] || id < sum->lowest_ids[decode_stat]))
		sum->lowest_ids[decode_stat] = id;
	sum->counts[decode_stat] += count;
}

/* Count an event for which some of the layouts in @preferred were passed over, if any were. */
static bool count_ignorance(struct xt_decoder *decoder, const struct xt_event_type_ref *meaning,
			    uint64_t preferred)
{
	if (!((meaning->need_release | meaning->need_vendor) & preferred))
		return false;
	add_decode_stat(&decoder->decode_stats,
			meaning->need_vendor & preferred ? XT_NEEDS_VENDOR : XT_NEEDS_RELEASE, 1,
			meaning->id);
	return true;
}

const struct xt_values *xt_decoder_decode(struct xt_decoder *decoder,
					  const struct xt_event_type_ref *meaning,
					  const void *payload)
{
	struct xt_values *values = &decoder->values;
	const struct xt_payload whole = { meaning->id,
					  { payload, meaning->payload_bytes },
					  decoder->platform.long_bytes };

	for (uint64_t left = meaning->candidates; left; left &= left - 1) {
		int first = __builtin_ctzll(left);
		int result = 0;

		if (meaning->has_plan)
			xt_plan_follow(&meaning->plan, &whole, values);
		else
			result = xt_values_decode(values, &meaning->type->layouts[first].payload,
						  &whole);
		if (result == 0)
			count_ignorance(decoder, meaning, ((uint64_t)1 << first) - 1);
		if (result != -EBADMSG)
			return result ? NULL : values;
	}
	if (!count_ignorance(decoder, meaning, UINT64_MAX))
		add_decode_stat(&decoder->decode_stats,
				meaning->type ? XT_FITS_NO_LAYOUT : XT_UNDESCRIBED, 1, meaning->id);

	const struct xt_member *raw = xt_raw_structure(decoder->platform.word_bytes);
	return xt_values_decode(values, raw, &whole) == -ENOMEM ? NULL : values;
}

void xt_decoder_add_decode_stats(const struct xt_decoder *decoder, struct xt_decode_stats *sum)
{
	for (size_t i = 0; i < XT_DECODE_STAT_COUNT; i++)
		add_decode_stat(sum, i, decoder->decode_stats.counts[i],
				decoder->decode_stats.lowest_ids[i]);
}
