#include "dom0/store/survey.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "dom0/store/cache.h"
#include "formats/base/units.h"

enum {
	/* Xen's table allows no larger buffer, and so no longer window. */
	LONGEST_WINDOW_BYTES = 256 * 1024 * 1024,
	/* Every piece but a window's last is this long, less the start of a record. */
	PIECE_BYTES = 128 * 1024,
	/* Enough for the records of the longest item. */
	ITEM_SPAN_BYTES = 2 * XT_ITEM_MAX_BYTES,
	DAMAGE_NOTES = 10,
	/* Past this, a file is too broken to be worth the memory. */
	MAX_DAMAGE = 1024 * 1024,
};

struct surveyor {
	struct xt_survey *survey;
	const struct xt_source *source;
	const struct xt_notes *notes;
	struct xt_error *err;
	uint32_t
		first_round_cpu; /* 1 + the last CPU of the first round; past any when it is over */
	uint64_t unreadable_items;
	uint64_t newer_items;
	struct xt_cache cache;
};

struct window {
	uint32_t cpu;
	uint64_t offset; /* of its records */
	uint64_t claimed_len;
	uint64_t len; /* of whole records */
	struct xt_tally tally;
	uint64_t earliest_tsc;
	bool is_describing;
	struct xt_loss opening_gap; /* zeroed if there is none */
};

/* The functions that return an int give this if the bytes are not a window. */
enum {
	DAMAGED = 1,
};

static bool is_window_header(const uint32_t *words)
{
	return words[0] == XT_WINDOW_HEADER_WORD && words[1] < XT_MAX_CPUS && words[2] % 4 == 0 &&
	       words[2] <= LONGEST_WINDOW_BYTES;
}

static void look_at_first(struct window *window, const uint32_t *record,
			  const struct xt_tally *piece)
{
	struct xt_loss loss;

	window->is_describing = xt_header_event(record[0]) == XT_EVENT_ITEM_BEGIN;
	if (!piece->records || !xt_loss_decode(record, &loss))
		return;
	window->earliest_tsc = xt_min(loss.first_tsc, loss.end_tsc);
	if (!loss.count)
		window->opening_gap = loss;
}

static int read_window(struct surveyor *surveyor, uint64_t offset, struct window *window)
{
	const uint32_t *header =
		xt_cache_borrow(&surveyor->cache, offset, XT_WINDOW_HEADER_BYTES, surveyor->err);
	if (!header)
		return -EIO;
	if (!is_window_header(header))
		return DAMAGED;

	*window = (struct window){ header[1], offset + XT_WINDOW_HEADER_BYTES,
				   .claimed_len = header[2] };
	uint64_t available = xt_min(window->claimed_len, surveyor->source->size - window->offset);
	while (window->len < available) {
		size_t len = xt_min(available - window->len, PIECE_BYTES);
		const uint32_t *records = xt_cache_borrow(
			&surveyor->cache, window->offset + window->len, len, surveyor->err);
		struct xt_tally piece;
		uint32_t events = 0;

		if (!records)
			return -EIO;
		len = xt_tally_records(records, len, &piece, &events);
		/* A header among the records means that the length was wrong. */
		if (events & XT_EVENTS_HAVE_WINDOW)
			return DAMAGED;
		if (!len)
			return available < window->claimed_len ? 0 : DAMAGED;
		if (!window->len)
			look_at_first(window, records, &piece);
		xt_tally_add(&window->tally, &piece);
		window->len += len;
	}
	return 0;
}

static int read_items(struct surveyor *surveyor, const struct window *window)
{
	for (uint64_t at = 0; at < window->len;) {
		size_t len = xt_min(window->len - at, ITEM_SPAN_BYTES);
		const uint32_t *records =
			xt_cache_borrow(&surveyor->cache, window->offset + at, len, surveyor->err);
		struct xt_item item = { 0 };

		if (!records)
			return -EIO;
		int result = xt_item_decode(records, len, &item);
		/* Where parts have been joined, only the first one's beginning is a beginning. */
		if (result == 0 && !(surveyor->survey->tally.records && xt_item_is(&item, "part")))
			result = xt_description_add(&surveyor->survey->description, &item);
		xt_item_release(&item);
		if (result == -ENOMEM)
			return XT_FAIL_MEMORY(surveyor->err);
		surveyor->newer_items += result == -EPROTONOSUPPORT;
		surveyor->unreadable_items += result == -EBADMSG;
		at += xt_header_total_words(records[0]) * sizeof(*records);
	}
	return 0;
}

static void watch_first_round(struct surveyor *surveyor, const struct window *window)
{
	struct xt_survey *survey = surveyor->survey;

	if (window->cpu < surveyor->first_round_cpu) {
		surveyor->first_round_cpu = XT_MAX_CPUS;
		return;
	}
	surveyor->first_round_cpu = window->cpu + 1;
	survey->first_round_tsc = xt_max(survey->first_round_tsc, window->tally.first_tsc);
}

static int count_window(struct surveyor *surveyor, const struct window *window)
{
	struct xt_survey *survey = surveyor->survey;
	struct xt_cpu_survey *cpu = &survey->of_cpu[window->cpu];
	uint64_t earliest_tsc =
		window->earliest_tsc ? window->earliest_tsc : window->tally.first_tsc;

	if (survey->windows - cpu->last_seen > XT_ABSENCE_WINDOWS) {
		struct xt_absence *absence =
			xt_array_grow(&cpu->absences, cpu->absence_count, sizeof(*absence));

		if (!absence)
			return XT_FAIL_MEMORY(surveyor->err);
		*absence = (struct xt_absence){ cpu->windows, earliest_tsc };
		cpu->absence_count++;
	}
	if (window->opening_gap.first_tsc && window->opening_gap.first_tsc < cpu->tally.last_tsc) {
		struct xt_loss *overlap =
			xt_array_grow(&cpu->overlaps, cpu->overlap_count, sizeof(*overlap));

		if (!overlap)
			return XT_FAIL_MEMORY(surveyor->err);
		*overlap = window->opening_gap;
		cpu->overlap_count++;
	}
	if (window->tally.records) {
		xt_cpuset_add(&survey->cpus, window->cpu);
		watch_first_round(surveyor, window);
	}
	if (!cpu->earliest_tsc)
		cpu->earliest_tsc = earliest_tsc;
	cpu->windows++;
	cpu->bytes += window->len;
	cpu->last_seen = ++survey->windows;
	xt_tally_add(&cpu->tally, &window->tally);
	xt_tally_add(&survey->tally, &window->tally);
	return window->is_describing ? read_items(surveyor, window) : 0;
}

/* Move *@offset to the next thing that looks like a window's header, or to the end. */
static int find_header(struct surveyor *surveyor, uint64_t *offset)
{
	static const uint32_t first_word = XT_WINDOW_HEADER_WORD;
	const struct xt_source *source = surveyor->source;

	for (uint64_t at = *offset + 1; at + XT_WINDOW_HEADER_BYTES <= source->size;) {
		uint64_t aligned = at - (at - surveyor->cache.offset) % 4;
		size_t len = xt_min(source->size - aligned, PIECE_BYTES);
		const uint8_t *bytes = (const uint8_t *)xt_cache_borrow(&surveyor->cache, aligned,
									len, surveyor->err);
		if (!bytes)
			return -EIO;

		size_t skip = at - aligned;
		const uint8_t *found =
			memmem(bytes + skip, len - skip, &first_word, sizeof(first_word));
		if (found) {
			*offset = aligned + (found - bytes);
			return 0;
		}
		at = aligned + len - (sizeof(first_word) - 1);
	}
	*offset = source->size;
	return 0;
}

static int skip_damage(struct surveyor *surveyor, uint64_t *offset)
{
	struct xt_survey *survey = surveyor->survey;
	struct xt_damage *damage =
		survey->damage_count ? &survey->damage[survey->damage_count - 1] : NULL;

	if (!damage || damage->end != *offset) {
		if (survey->damage_count == MAX_DAMAGE)
			return XT_FAIL(surveyor->err, E2BIG, "limit",
				       "%s is damaged in more than %d places, which is the limit",
				       surveyor->source->name, MAX_DAMAGE);
		damage = xt_array_grow(&survey->damage, survey->damage_count, sizeof(*damage));
		if (!damage)
			return XT_FAIL_MEMORY(surveyor->err);
		survey->damage_count++;
		damage->offset = *offset;
	}
	int result = find_header(surveyor, offset);
	damage->end = *offset;
	return result;
}

static int walk(struct surveyor *surveyor, const struct xt_progress *progress)
{
	struct xt_survey *survey = surveyor->survey;
	uint64_t size = surveyor->source->size;
	int result = 0;

	while (result == 0 && !survey->is_cut && size - survey->end >= XT_WINDOW_HEADER_BYTES) {
		struct window window = { 0 };

		result = read_window(surveyor, survey->end, &window);
		if (result == DAMAGED) {
			result = skip_damage(surveyor, &survey->end);
		} else if (result == 0) {
			result = count_window(surveyor, &window);
			survey->end = window.offset + window.len;
			survey->is_cut = window.len < window.claimed_len;
		}
		xt_progress_report(progress, "checking", survey->end, size);
	}
	survey->is_cut |= survey->end < size || surveyor->source->lacks_end;
	return result;
}

static void explain_damage(const struct surveyor *surveyor)
{
	const struct xt_survey *survey = surveyor->survey;
	const char *name = surveyor->source->name;
	const char *as_if = surveyor->source->was_compressed ? " of its uncompressed form" : "";

	for (size_t i = 0; i < xt_min(survey->damage_count, DAMAGE_NOTES); i++)
		xt_note(surveyor->notes, "damaged",
			"%s is damaged at byte %" PRIu64 "%s; skipped %s, whose records are lost",
			name, survey->damage[i].offset, as_if,
			xt_format_size(survey->damage[i].end - survey->damage[i].offset).text);
	if (survey->damage_count > DAMAGE_NOTES)
		xt_note(surveyor->notes, "damaged", "%s is damaged in %s more places", name,
			xt_format_count(survey->damage_count - DAMAGE_NOTES).text);
	if (survey->is_cut && !surveyor->source->lacks_end)
		xt_note(surveyor->notes, "cut-short",
			"%s stops in the middle of a window; reading the whole records, up to byte %" PRIu64
			"%s",
			name, survey->end, as_if);
}

static void explain_description(const struct surveyor *surveyor)
{
	const char *name = surveyor->source->name;
	uint64_t left_out = surveyor->survey->description.left_out;

	if (surveyor->newer_items)
		xt_note(surveyor->notes, "newer-format",
			"%s describes itself in a later format than version %d, so names and the clock rate may be missing; use a later xentrail",
			name, XT_ITEM_VERSION);
	if (surveyor->unreadable_items)
		xt_note(surveyor->notes, "damaged",
			"%s: %s items of its description are damaged, and left out", name,
			xt_format_count(surveyor->unreadable_items).text);
	if (left_out)
		xt_note(surveyor->notes, "limit",
			"%s: its description passes the limit of %s, so %s items are left out",
			name, xt_format_size(XT_DESCRIPTION_MAX_BYTES).text,
			xt_format_count(left_out).text);
}

int xt_survey_take(struct xt_survey *survey, const struct xt_source *source,
		   const struct xt_notes *notes, const struct xt_progress *progress,
		   struct xt_error *err)
{
	if (!source->size)
		return XT_FAIL(
			err, ENODATA, "empty",
			"%s is empty: nothing was recorded, or it belongs to a flight recorder that has not been saved (see `xentrail snapshot` and `xentrail recover`)",
			source->name);

	struct surveyor *surveyor = calloc(1, sizeof(*surveyor));
	if (!surveyor)
		return XT_FAIL_MEMORY(err);
	surveyor->survey = survey;
	surveyor->source = source;
	surveyor->notes = notes;
	surveyor->err = err;
	surveyor->cache.source = source;

	int result = walk(surveyor, progress);
	if (result == 0 && !survey->windows)
		result = XT_FAIL(
			err, EBADMSG, "not-a-trace",
			"%s is not a Xen trace, since it has no window of records; if it is compressed with anything but zstd, unpack it first",
			source->name);
	if (result == 0) {
		explain_damage(surveyor);
		explain_description(surveyor);
	}
	free(surveyor);
	return result;
}

void xt_survey_release(struct xt_survey *survey)
{
	for (size_t cpu = 0; cpu < XT_MAX_CPUS; cpu++) {
		free(survey->of_cpu[cpu].absences);
		free(survey->of_cpu[cpu].overlaps);
	}
	free(survey->damage);
	xt_description_release(&survey->description);
}
