#include "dom0/trace/xen/window.h"

#include <byteswap.h>

#include "formats/xentrace/classes.h"
#include "formats/xentrace/patches.h"

/* A step of time up to this is accepted without checks. A larger step backwards is damage. */
#define DEFAULT_STEP ((uint64_t)1 << 32)
/* No CPU's clock runs so far ahead in one step: it is more than ten years. */
#define IMPOSSIBLE_LEAP ((uint64_t)1 << 60)

enum {
	/* Xen's table allows no larger buffer, and so no longer window. */
	LONGEST_WINDOW_BYTES = 256 * 1024 * 1024,
	PIECE_BYTES = XT_CACHE_BYTES / 2,
	CLASSES_AND_SUBCLASSES = 0x0ffff000,
	SUBCLASSES = 0xf000,
	CLASS_SCHED = 0x20000,
	PEEK_BYTES = 256,
	SEARCH_BYTES = 4096,
	RESTART_HEADERS = 4,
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
static uint64_t take_abnormal_step(struct xt_checked_window *window, uint64_t latest_tsc,
				   uint64_t tsc)
{
	uint64_t before_tsc = xt_max(latest_tsc, window->floor_tsc);

	window->went_back += tsc < before_tsc;
	if ((window->has_time || window->has_floor) && tsc > before_tsc &&
	    tsc - before_tsc >= DEFAULT_STEP) {
		window->has_leap = true;
		window->leap_from_tsc = before_tsc;
		window->is_damaged |= tsc - before_tsc >= IMPOSSIBLE_LEAP;
	}
	if (!window->has_time) {
		window->has_time = true;
		window->first_tsc = tsc;
		window->tally.first_tsc = tsc;
		return tsc;
	}
	window->is_damaged |= tsc < latest_tsc && latest_tsc - tsc > DEFAULT_STEP;
	window->tally.first_tsc = xt_min(window->tally.first_tsc, tsc);
	return xt_max(latest_tsc, tsc);
}

/* Returns whether it counts as a record. */
static bool look_closely(struct xt_checked_window *window, struct xt_scan_records *scan_records,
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
	/* Xen logs these under either of two subclasses, so they do not show which was enabled. */
	if (event != XT_EVENT_VCPU_STATE && event != XT_EVENT_VCPU_TSC)
		window->classes |=
			xt_selection_of_mask(event | (event & CLASS_SCHED ? 0 : SUBCLASSES));
	if (scan_records->wants(record))
		xt_buffer_add(&scan_records->records, record,
			      xt_header_total_words(record[0]) * sizeof(*record));
	return true;
}

/* Returns the length of the whole records among @len bytes. */
static size_t check_records(struct xt_checked_window *window, struct xt_scan_records *scan_records,
			    const uint32_t *records, size_t len)
{
	const uint32_t classes = scan_records->classes;
	const size_t words = len / sizeof(*records);
	uint64_t latest_tsc = window->tally.last_tsc;
	uint64_t normal_step = 0;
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

			if (tsc - latest_tsc < normal_step && tsc >= latest_tsc) {
				latest_tsc = tsc;
			} else {
				latest_tsc = take_abnormal_step(window, latest_tsc, tsc);
				normal_step = latest_tsc >= window->floor_tsc ? DEFAULT_STEP : 0;
			}
		}
		if (header & classes || !(header & CLASSES_AND_SUBCLASSES))
			count += look_closely(window, scan_records, records + at);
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
		       struct xt_scan_records *scan_records, struct xt_error *err)
{
	uint64_t available = xt_min(window->claimed_len, cache->source->size - window->offset);
	size_t len = xt_min(available - window->len, PIECE_BYTES);
	const uint32_t *records = xt_cache_borrow(cache, window->offset + window->len, len, err);

	if (!records)
		return -EIO;
	len = check_records(window, scan_records, records, len);
	if (len && !window->len) {
		window->is_describing = xt_header_event(records[0]) == XT_EVENT_KV_BEGIN;
		window->opens_with_loss =
			!xt_loss_is_bare(records) && xt_loss_decode(records, &window->opening_loss);
	}
	window->len += len;
	window->is_finished = !len || window->len == available;
	/* A record may run past the end of the file, but not past that of its window. */
	window->is_damaged |= !len && window->len < available && available == window->claimed_len;
	return scan_records->records.failed ? XT_FAIL_MEMORY(err) : 0;
}

bool xt_window_follows(const struct xt_checked_window *window, uint64_t tsc)
{
	return window->first_tsc >= tsc && window->first_tsc - tsc < DEFAULT_STEP;
}

/*
 * The first time in the next window of @cpu after @window, or with XT_MAX_CPUS of any. It is 0 if
 * none comes within *@budget headers, which are subtracted.
 */
static int peek_at_next(const struct xt_checked_window *window, uint32_t cpu,
			struct xt_source *source, uint64_t *budget, uint64_t *tsc,
			struct xt_error *err)
{
	uint32_t words[PEEK_BYTES / 4];

	*tsc = 0;
	for (uint64_t at = window->offset + window->len;
	     !*tsc && *budget && at + XT_WINDOW_HEADER_BYTES <= source->size;
	     at += XT_WINDOW_HEADER_BYTES + words[2]) {
		size_t len = xt_min(source->size - at, sizeof(words));
		struct xt_counts next;

		--*budget;
		if (xt_source_read_words(source, words, len, at, err))
			return -EIO;
		if (words[0] != XT_WINDOW_HEADER_WORD)
			break;
		xt_counts_records(words + 3, xt_min(words[2], len - XT_WINDOW_HEADER_BYTES), &next,
				  NULL);
		if (words[1] == cpu || cpu == XT_MAX_CPUS)
			*tsc = next.first_tsc;
	}
	return 0;
}

int xt_window_check_leap(struct xt_checked_window *window, struct xt_source *source,
			 uint64_t *budget, struct xt_error *err)
{
	uint64_t next_tsc = 0;

	if (window->has_leap && peek_at_next(window, window->cpu, source, budget, &next_tsc, err))
		return -EIO;
	window->is_damaged |= next_tsc && next_tsc >= window->leap_from_tsc &&
			      next_tsc < window->tally.last_tsc &&
			      window->tally.last_tsc - next_tsc > DEFAULT_STEP;
	return 0;
}

int xt_window_check_restart(const struct xt_checked_window *window, struct xt_source *source,
			    bool *restarts, struct xt_error *err)
{
	uint64_t far_back_tsc = window->floor_tsc - xt_min(window->floor_tsc, DEFAULT_STEP);
	uint64_t budget = RESTART_HEADERS;
	uint64_t next_tsc = 0;

	*restarts = window->has_time && window->first_tsc < far_back_tsc;
	if (*restarts && peek_at_next(window, XT_MAX_CPUS, source, &budget, &next_tsc, err))
		return -EIO;
	*restarts &= next_tsc < far_back_tsc;
	return 0;
}

bool xt_window_is_past_last_cpu(struct xt_source *source, uint64_t offset)
{
	uint32_t header[XT_WINDOW_HEADER_BYTES / 4];
	struct xt_error ignored;

	return offset + sizeof(header) <= source->size &&
	       xt_source_read_words(source, header, sizeof(header), offset, &ignored) == 0 &&
	       header[0] == XT_WINDOW_HEADER_WORD && header[1] >= XT_MAX_CPUS;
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
