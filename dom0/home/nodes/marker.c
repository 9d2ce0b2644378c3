#include "dom0/home/nodes/marker.h"

#include <stdlib.h>

#include "formats/base/clock.h"
#include "formats/xentrace/classes.h"

#define ROUND_NS (2 * XT_NS_PER_S)
#define READ_INTERVAL_NS (20 * XT_NS_PER_MS)

enum {
	MASK_EXITS_AND_HANDLERS = 0x83000,
};

static void scan_window(void *context, uint32_t cpu, const uint32_t *records, size_t len)
{
	struct xt_marker *marker = context;

	if (cpu < XT_MAX_CPUS)
		xt_marks_scan(&marker->scans[cpu], marker->marks, marker->mark_count, records, len);
}

static void ignore_note(void *context, const struct xt_error *note)
{
	(void)context;
	(void)note;
}

static int open_tap(struct xt_marker *marker, size_t run_count, struct xt_error *err)
{
	marker->marks = calloc(run_count, sizeof(struct xt_marks *));
	marker->scans = calloc(XT_MAX_CPUS, sizeof(*marker->scans));
	if (!marker->marks || !marker->scans)
		return XT_FAIL_MEMORY(err);
	if (!marker->xen && xt_xen_open(marker->plan->log, &marker->xen, err))
		return -EIO;
	/* The session's own capture hears the owner's notes too. */
	return xt_tap_open(
		&(struct xt_tap_options){ .xen = marker->xen,
					  .selection =
						  xt_selection_of_mask(MASK_EXITS_AND_HANDLERS) |
						  xt_selection_of_mask(XT_MASK_RUNSTATES),
					  .pages = marker->pages,
					  .notes = { ignore_note } },
		&marker->tap, err);
}

static void close_tap(struct xt_marker *marker)
{
	xt_tap_close(marker->tap);
	free(marker->marks);
	free(marker->scans);
	marker->tap = NULL;
	marker->marks = NULL;
	marker->scans = NULL;
	marker->mark_count = 0;
}

static void give_up(struct xt_marker *marker, const struct xt_error *err)
{
	xt_note(&marker->plan->notes, "loose-clock",
		"HVM guests' clocks are aligned by round trips alone, since their marks cannot be traced: %s",
		err->text);
	marker->has_failed = true;
	close_tap(marker);
}

static size_t count_in(enum xt_marking marking, struct xt_remote *const *runs, size_t count)
{
	size_t found = 0;

	for (size_t i = 0; i < count; i++)
		found += runs[i]->marking == marking;
	return found;
}

static void begin_round(struct xt_marker *marker, struct xt_remote *const *runs, size_t count)
{
	struct xt_error err;

	if (!marker->has_failed && open_tap(marker, count, &err))
		give_up(marker, &err);
	for (size_t i = 0; i < count; i++) {
		if (runs[i]->marking != XT_MARKS_WANTED)
			continue;
		if (!marker->tap) {
			xt_remote_end_marks(runs[i]);
			continue;
		}
		xt_remote_ask_for_marks(runs[i]);
		marker->marks[marker->mark_count++] = &runs[i]->marks;
	}
	marker->deadline_ns = xt_monotonic_ns() + ROUND_NS;
}

uint64_t xt_marker_step(struct xt_marker *marker, struct xt_remote *const *runs, size_t count)
{
	struct xt_error err;

	if (!marker->tap) {
		if (!count_in(XT_MARKS_WANTED, runs, count))
			return UINT64_MAX;
		begin_round(marker, runs, count);
		return 0;
	}

	bool is_over =
		!count_in(XT_MARKS_ASKED, runs, count) || xt_monotonic_ns() >= marker->deadline_ns;
	if ((is_over ? xt_tap_drain : xt_tap_read)(marker->tap, scan_window, marker, &err))
		give_up(marker, &err);
	else if (!is_over)
		return xt_monotonic_ns() + READ_INTERVAL_NS;
	close_tap(marker);
	for (size_t i = 0; i < count; i++) {
		if (runs[i]->marking == XT_MARKS_ASKED || runs[i]->marking == XT_MARKS_MADE)
			xt_remote_end_marks(runs[i]);
	}
	return 0;
}

void xt_marker_release(struct xt_marker *marker)
{
	close_tap(marker);
	xt_xen_close(marker->xen);
	marker->xen = NULL;
}
