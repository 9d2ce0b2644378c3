#include "formats/xentrace/format_variant.h"

#include <byteswap.h>
#include <string.h>

enum {
	OLD_TSC_AT = 4,
	OLD_EVENT_AT = 12,
	/* How many old records are examined. */
	SAMPLE_RECORDS = 64,
};

static uint32_t load32(const uint8_t *bytes, bool is_swapped)
{
	uint32_t value;

	memcpy(&value, bytes, sizeof(value));
	return is_swapped ? bswap_32(value) : value;
}

static uint64_t load64(const uint8_t *bytes, bool is_swapped)
{
	uint64_t value;

	memcpy(&value, bytes, sizeof(value));
	return is_swapped ? bswap_64(value) : value;
}

void xt_swap_words(uint32_t *words, size_t count)
{
	for (size_t i = 0; i < count; i++)
		words[i] = bswap_32(words[i]);
}

bool xt_legacy_v3_record_decode(struct xt_format_variant form, const uint8_t *bytes, uint32_t *cpu,
				struct xt_plain_record *record)
{
	size_t width = form.old_record_bytes == XT_LEGACY_V3_WIDE_BYTES ? 8 : 4;
	const uint8_t *values = bytes + form.old_record_bytes - XT_LEGACY_V3_VALUES * width;

	*cpu = load32(bytes, form.is_swapped);
	*record = (struct xt_plain_record){
		.event = load32(bytes + OLD_EVENT_AT, form.is_swapped),
		.has_tsc = true,
		.tsc = load64(bytes + OLD_TSC_AT, form.is_swapped),
	};
	for (size_t i = 0; i < XT_LEGACY_V3_VALUES; i++)
		record->values[i] = width == 8 ? load64(values + i * width, form.is_swapped)
					       : load32(values + i * width, form.is_swapped);
	/* Those releases had a class in every id, and no windows. */
	return *cpu < XT_MAX_CPUS && record->event >> 16 && record->event <= XT_EVENT_BITS &&
	       record->event != XT_EVENT_WINDOW && record->tsc;
}

bool xt_format_variant_begins_with_window(struct xt_span start)
{
	return start.len >= 4 && (load32(start.data, false) == XT_WINDOW_HEADER_WORD ||
				  load32(start.data, true) == XT_WINDOW_HEADER_WORD);
}

/*
 * How well @start fits an old form: 0 unless most records are possible. A subclass that is all
 * ones or a single one, and a length that ends with a record, settle a close case.
 */
static uint32_t rate_old_form(struct xt_span start, struct xt_format_variant form)
{
	uint32_t count = xt_min(start.len / form.old_record_bytes, SAMPLE_RECORDS);
	uint32_t possible = 0;
	uint32_t usual = 0;

	for (size_t i = 0; i < count; i++) {
		struct xt_plain_record record;
		uint32_t cpu = 0;

		if (!xt_legacy_v3_record_decode(form, start.data + i * form.old_record_bytes, &cpu,
						&record))
			continue;
		int subclasses = __builtin_popcount(record.event & 0xf000);
		possible++;
		usual += (subclasses == 1 || subclasses == 4) && !(record.tsc >> 60);
	}
	if (2 * possible <= count || !usual)
		return 0;
	return 100 * (possible + usual) / count + (start.len % form.old_record_bytes == 0);
}

static bool has_window(struct xt_span start, bool is_swapped)
{
	uint32_t word = is_swapped ? bswap_32(XT_WINDOW_HEADER_WORD) : XT_WINDOW_HEADER_WORD;

	return start.len && memmem(start.data, start.len, &word, sizeof(word));
}

bool xt_format_variant_has_window(struct xt_span bytes)
{
	return has_window(bytes, false) || has_window(bytes, true);
}

struct xt_format_variant xt_format_variant_detect(struct xt_span start)
{
	static const struct xt_format_variant old_forms[] = {
		{ false, XT_LEGACY_V3_NARROW_BYTES },
		{ false, XT_LEGACY_V3_WIDE_BYTES },
		{ true, XT_LEGACY_V3_NARROW_BYTES },
		{ true, XT_LEGACY_V3_WIDE_BYTES },
	};
	struct xt_format_variant best = { 0 };
	uint32_t best_rating = 0;

	start.len = xt_min(start.len, XT_FORMAT_VARIANT_SAMPLE_BYTES);
	if (xt_format_variant_begins_with_window(start))
		return (struct xt_format_variant){ .is_swapped = load32(start.data, false) !=
								 XT_WINDOW_HEADER_WORD };
	/* The beginning may be damaged. */
	if (xt_format_variant_has_window(start))
		return (struct xt_format_variant){ .is_swapped = !has_window(start, false) };

	for (size_t i = 0; i < XT_COUNT(old_forms); i++) {
		uint32_t rating = rate_old_form(start, old_forms[i]);

		if (rating > best_rating) {
			best = old_forms[i];
			best_rating = rating;
		}
	}
	return best;
}

const char *xt_format_variant_describe(struct xt_format_variant form)
{
	if (form.old_record_bytes == XT_LEGACY_V3_NARROW_BYTES)
		return form.is_swapped ? "old 36-byte records, big-endian" : "old 36-byte records";
	if (form.old_record_bytes == XT_LEGACY_V3_WIDE_BYTES)
		return form.is_swapped ? "old 60-byte records, big-endian" : "old 60-byte records";
	return form.is_swapped ? "big-endian" : NULL;
}
