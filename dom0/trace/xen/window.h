/*
 * Checking one window
 *
 * Nothing in the stream is checksummed, and a reader that loses its step in damaged bytes soon
 * finds it again by chance, having made up a few records. So we also refuse what Xen cannot have
 * written: an event with no class, a header among the records, and a time that leaps.
 */
#pragma once

#include "dom0/trace/input/read_cache.h"
#include "formats/base/buffer.h"

struct xt_checked_window {
	uint32_t cpu;
	uint64_t offset; /* of its records */
	uint64_t claimed_len;
	uint64_t len; /* of the whole records that have been checked */
	bool is_damaged;
	bool is_finished;

	/* The caller sets these two: the CPU's latest time before this window. */
	bool has_floor;
	uint64_t floor_tsc;
	bool has_leap;
	uint64_t leap_from_tsc; /* the time before its last long step forward */

	struct xt_counts tally; /* with its earliest and latest times */
	bool has_time;
	uint64_t first_tsc; /* of its first record that has one */
	uint64_t went_back; /* records stamped earlier than one before them on their CPU */
	uint64_t classes; /* of its events: a selection, exact only in the scheduler's subclasses */
	bool is_describing;
	bool opens_with_loss;
	struct xt_loss opening_loss;
};

/* Copies of the records that a scan looks at more closely. */
struct xt_scan_records {
	uint32_t classes; /* only events of these are offered; GEN must be among them */
	bool (*wants)(const uint32_t *record);
	struct xt_buffer records;
};

/* Read the header at @offset, which may be damaged. */
int xt_window_begin(struct xt_checked_window *window, struct xt_cache *cache, uint64_t offset,
		    struct xt_error *err);

/* Check some more of a window that is neither damaged nor finished. */
int xt_window_continue(struct xt_checked_window *window, struct xt_cache *cache,
		       struct xt_scan_records *scan_records, struct xt_error *err);

/* Whether a floor of @tsc would have changed nothing in a window that has a time. */
bool xt_window_follows(const struct xt_checked_window *window, uint64_t tsc);

/*
 * A finished window's leap in time is damage if the CPU's next window goes on from before it. That
 * is looked for through at most *@budget headers, which are subtracted.
 */
int xt_window_check_leap(struct xt_checked_window *window, struct xt_source *source,
			 uint64_t *budget, struct xt_error *err);

/* Whether the host's counter has restarted: a finished window and the next both go far back. */
int xt_window_check_restart(const struct xt_checked_window *window, struct xt_source *source,
			    bool *restarts, struct xt_error *err);

/* Whether the damage at @offset begins with the header of a window, whose CPU is past the limit. */
bool xt_window_is_past_last_cpu(struct xt_source *source, uint64_t offset);

/* Move *@offset on to the next thing that looks like a window's header, or to the end. */
int xt_window_find_next(struct xt_cache *cache, uint64_t *offset, struct xt_error *err);
