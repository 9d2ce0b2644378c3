#include "formats/types/decoder.h"

#include <stdio.h>
#include <stdlib.h>

enum {
	CACHE_BITS = 10,
	/* The cache is set-associative, so two frequent ids with one hash can both stay in it. */
	CACHE_WAYS = 4,
};

struct xt_decoder {
	const struct xt_schema_registry *schemas;
	struct xt_platform platform;
	struct xt_values values;
	struct xt_decode_stats stats;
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
				    const struct xt_event_type_ref *ref)
{
	static const uint8_t zeros[XT_MAX_EVENT_BYTES];

	return (struct xt_payload){ ref->id,
				    { zeros, ref->payload_bytes },
				    decoder->platform.long_bytes };
}

static bool may_fit(struct xt_decoder *decoder, const struct xt_layout *layout,
		    const struct xt_event_type_ref *ref)
{
	struct xt_payload blank = make_blank(decoder, ref);

	if (!xt_layout_has_id(layout, ref->id) ||
	    (layout->has_bytes && layout->bytes != ref->payload_bytes) ||
	    layout->payload.least_bits > 8 * ref->payload_bytes)
		return false;
	/* Whether a fixed layout fits does not depend on the values. */
	return layout->payload.is_variable ||
	       xt_values_decode(&decoder->values, &layout->payload, &blank) != -EBADMSG;
}

static void make_plan(struct xt_decoder *decoder, struct xt_event_type_ref *ref)
{
	const struct xt_layout *first = &ref->type->layouts[__builtin_ctzll(ref->candidates)];
	struct xt_payload blank = make_blank(decoder, ref);

	ref->has_plan = xt_values_decode(&decoder->values, &first->payload, &blank) == 0 &&
			xt_plan_make(&ref->plan, &first->payload, &decoder->values, &blank);
}

static void resolve(struct xt_decoder *decoder, struct xt_event_type_ref *ref)
{
	const struct xt_platform *platform = &decoder->platform;
	const struct xt_event_type *type = xt_schema_registry_find_event(decoder->schemas, ref->id);

	ref->type = type;
	ref->name_len = type ? snprintf(ref->name, sizeof(ref->name), "%s", type->name)
			     : snprintf(ref->name, sizeof(ref->name), "0x%08x", ref->id);
	for (size_t i = 0; type && i < type->layout_count; i++) {
		const struct xt_layout *layout = &type->layouts[i];
		uint64_t bit = (uint64_t)1 << i;

		if (!may_suit(layout, platform) || !may_fit(decoder, layout, ref))
			continue;
		if (xt_layout_suits(layout, platform))
			ref->candidates |= bit;
		else if (suits_all_releases(layout, platform))
			ref->need_vendor |= bit;
		else
			ref->need_release |= bit;
	}
	if (ref->candidates)
		make_plan(decoder, ref);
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
	resolve(decoder, &ways[way]);
	return &ways[way];
}

static void add_stat(struct xt_decode_stats *sum, enum xt_decode_stat stat, uint64_t count,
		     uint32_t id)
{
	if (count && (!sum->counts[stat] || id < sum->lowest_ids[stat]))
		sum->lowest_ids[stat] = id;
	sum->counts[stat] += count;
}

/* If a layout in @preferred was skipped for lack of the release or the vendor, count the event. */
static bool count_skipped(struct xt_decoder *decoder, const struct xt_event_type_ref *ref,
			  uint64_t preferred)
{
	if (!((ref->need_release | ref->need_vendor) & preferred))
		return false;
	add_stat(&decoder->stats, ref->need_vendor & preferred ? XT_NEEDS_VENDOR : XT_NEEDS_RELEASE,
		 1, ref->id);
	return true;
}

const struct xt_values *xt_decoder_decode(struct xt_decoder *decoder,
					  const struct xt_event_type_ref *ref, const void *payload)
{
	struct xt_values *values = &decoder->values;
	const struct xt_payload whole = { ref->id,
					  { payload, ref->payload_bytes },
					  decoder->platform.long_bytes };

	for (uint64_t left = ref->candidates; left; left &= left - 1) {
		int first = __builtin_ctzll(left);
		int result = 0;

		if (ref->has_plan)
			xt_plan_follow(&ref->plan, &whole, values);
		else
			result = xt_values_decode(values, &ref->type->layouts[first].payload,
						  &whole);
		if (result == 0)
			count_skipped(decoder, ref, ((uint64_t)1 << first) - 1);
		if (result != -EBADMSG)
			return result ? NULL : values;
	}
	if (!count_skipped(decoder, ref, UINT64_MAX))
		add_stat(&decoder->stats, ref->type ? XT_FITS_NO_LAYOUT : XT_UNDESCRIBED, 1,
			 ref->id);

	const struct xt_member *raw = xt_raw_structure(decoder->platform.word_bytes);
	return xt_values_decode(values, raw, &whole) == -ENOMEM ? NULL : values;
}

void xt_decoder_add_decode_stats(const struct xt_decoder *decoder, struct xt_decode_stats *sum)
{
	for (size_t i = 0; i < XT_DECODE_STAT_COUNT; i++)
		add_stat(sum, i, decoder->stats.counts[i], decoder->stats.lowest_ids[i]);
}
