#include "dom0/store/window.h"

#include <byteswap.h>

#include "formats/xentrace/classes.h"

/* A step of time up to this needs no thought, and one back by more is damage. */
#define USUAL_STEP ((uint64_t)1 << 32)

enum {
	/* Xen's table allows no larger buffer, and so no longer window. */
	LONGEST_WINDOW_BYTES = 256 * 1024 * 1024,
	PIECE_BYTES = XT_CACHE_BYTES / 2,
	CLASSES_AND_SUBCLASSES = 0x0ffff000,
	SUBCLASSES = 0xf000,
	CLASS_SCHED = 0x20000,
	SEARCH_BYTES = 4096,
};

int xt_window_begin(struct xt_checked_window *window, struct xt_cache *cache, uint64_t offset,
		    struct xt_error *err)
{
	const uint32_t *header = xt_cache_borrow(cache, offset, XT_WINDOW_HEADER_BYTES, err);
	if (!header)
		return -EIO;

	*window = (struct xt_checked_window){
		.cpu = header[1],
		.offset = offset + XT_WINDOW_HEADER_BYTES,
		.claimed_len = header[2],
		.is_damaged = header[0] != XT_WINDOW_HEADER_WORD || header[1] >= XT_MAX_CPUS ||
			      header[2] % 4 || header[2] > LONGEST_WINDOW_BYTES,
	};
	return 0;
}

/* Returns the latest time so far. */
static uint64_t take_unusual_step(struct xt_checked_window *window, uint64_t latest_tsc,
				  uint64_t tsc)
{
	if (!window->has_time) {
		window->has_time = true;
		window->first_tsc = tsc;
		window->tally.first_tsc = tsc;
		return tsc;
	}
	if (tsc > latest_tsc) {
		window->is_damaged |= tsc - latest_tsc >= XT_IMPOSSIBLE_LEAP;
		return tsc;
	}
	window->is_damaged |= latest_tsc - tsc > USUAL_STEP;
	window->went_back++;
	window->tally.first_tsc = xt_min(window->tally.first_tsc, tsc);
	return latest_tsc;
}

/* Returns whether it counts as a record. */
static bool look_closely(struct xt_checked_window *window, struct xt_gleanings *gleanings,
			 const uint32_t *record)
{
	uint32_t event = xt_header_event(record[0]);
	struct xt_loss loss;

	if (!(event & CLASSES_AND_SUBCLASSES) || record[0] == XT_WINDOW_HEADER_WORD)
		window->is_damaged = true;
	if (event == XT_EVENT_PADDING || xt_event_is_describing(event))
		return false;
	if (event == XT_EVENT_LOST && xt_loss_decode(record, &loss)) {
		window->tally.lost += loss.count;
		window->tally.gaps += loss.count == 0;
	}
	window->classes |= xt_selection_of_mask(event | (event & CLASS_SCHED ? 0 : SUBCLASSES));
	if (gleanings->wants(gleanings->context, record))
		xt_buffer_add(&gleanings->records, record,
			      xt_header_total_words(record[0]) * sizeof(*record));
	return true;
}

/* Returns the length of the whole records among @len bytes. */
static size_t check_records(struct xt_checked_window *window, struct xt_gleanings *gleanings,
			    const uint32_t *records, size_t len)
{
	const uint32_t classes = gleanings->classes;
	const size_t words = len / sizeof(*records);
	uint64_t latest_tsc = window->tally.last_tsc;
	uint64_t usual_step = window->has_time ? USUAL_STEP : 0;
	uint64_t count = 0;
	uint32_t headers = 0;
	size_t at = 0;

	while (at < words) {
		uint32_t header = records[at];
		size_t next = at + xt_header_total_words(header);

		if (next > words)
			break;
		if (header & XT_HEADER_HAS_TSC) {
			uint64_t tsc = xt_record_tsc(records + at);

			latest_tsc = tsc - latest_tsc < usual_step && tsc >= latest_tsc
					     ? tsc
					     : take_unusual_step(window, latest_tsc, tsc);
			usual_step = USUAL_STEP;
		}
		if (header & classes || !(header & CLASSES_AND_SUBCLASSES))
			count += look_closely(window, gleanings, records + at);
		else
			count++;
		headers |= header;
		at = next;
	}
	window->tally.last_tsc = latest_tsc;
	window->tally.records += count;
	window->classes |= xt_selection_of_mask((headers & ~classes) | SUBCLASSES);
	return at * sizeof(*records);
}

int xt_window_continue(struct xt_checked_window *window, struct xt_cache *cache,
		       struct xt_gleanings *gleanings, struct xt_error *err)
{
	uint64_t available = xt_min(window->claimed_len, cache->source->size - window->offset);
	size_t len = xt_min(available - window->len, PIECE_BYTES);
	const uint32_t *records = xt_cache_borrow(cache, window->offset + window->len, len, err);

	if (!records)
		return -EIO;
	len = check_records(window, gleanings, records, len);
	if (len && !window->len) {
		window->is_describing = xt_header_event(records[0]) == XT_EVENT_ITEM_BEGIN;
		window->opens_with_loss = xt_loss_decode(records, &window->opening_loss);
	}
	window->len += len;
	window->is_finished = !len || window->len == available;
	/* A record may run past the end of the file, but not past that of its window. */
	window->is_damaged |= !len && window->len < available && available == window->claimed_len;
	return gleanings->records.failed ? XT_FAIL_MEMORY(err) : 0;
}

int xt_window_find_next(struct xt_cache *cache, uint64_t *offset, struct xt_error *err)
{
	struct xt_source *source = cache->source;
	bool is_swapped = source->form.is_swapped && !source->form.old_record_bytes;
	const uint32_t word = is_swapped ? bswap_32(XT_WINDOW_HEADER_WORD) : XT_WINDOW_HEADER_WORD;
	uint8_t bytes[SEARCH_BYTES];

	for (uint64_t at = *offset + 1; at + XT_WINDOW_HEADER_BYTES <= source->size;) {
		size_t len = xt_min(source->size - at, sizeof(bytes));

		if (xt_source_read(source, bytes, len, at, err))
			return -EIO;

		const uint8_t *found = memmem(bytes, len, &word, sizeof(word));
		if (found) {
			*offset = at + (found - bytes);
			return 0;
		}
		at += len - (sizeof(word) - 1);
	}
	*offset = source->size;
	return 0;
}
