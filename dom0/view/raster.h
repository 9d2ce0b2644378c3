/*
 * The rasteriser: one replay, turned into pixels
 *
 * A tracker reports a state only when it ends, which may be hours later. So the rasteriser works
 * in slabs of columns, and flushes the trackers at the end of each, as `report --interval`
 * does. Its memory then depends on neither the length of the range nor the number of columns.
 */
#pragma once

#include "dom0/trace/cursor.h"
#include "dom0/view/lanes.h"
#include "dom0/view/pixels.h"

enum {
	XT_TILE_COLUMNS = 64, /* a slab has a multiple */
	XT_MAX_THREAD_NAMES = XT_VALUE_NOTHING,
};

struct xt_thread_name {
	uint32_t tid;
	char comm[16];
};

/* The values of guests' lanes. Start it zeroed, and free its list. */
struct xt_thread_names {
	struct xt_thread_name *list;
	size_t count;
};

/* One value's time in a lane. It may have begun before the grid, and come again grown. */
struct xt_stroke {
	uint64_t from_time;
	uint64_t to_time;
	uint16_t value;
	uint16_t detail; /* a CPU's vCPU; a running vCPU's CPU */
};

struct xt_painting {
	const struct xt_view_lanes *lanes;
	const uint16_t *chosen; /* the lane of each row; NULL for all */
	size_t row_count;
	struct xt_grid grid;
	const char *filter; /* of the events that are counted; "" for all */
	struct xt_thread_names *threads;

	void *context;
	/* The pixels of one row, from @column on. Returns 0 or an error. */
	int (*take_pixels)(void *context, size_t row, uint64_t column,
			   const struct xt_pixel *pixels, size_t count, struct xt_error *err);
	/* These may be NULL. Strokes come for all lanes, and not only the chosen. */
	void (*take_stroke)(void *context, uint16_t lane, const struct xt_stroke *stroke);
	void (*take_signal)(void *context, uint64_t time, uint16_t from_lane, uint16_t to_lane);
};

/* Give @cursor, which has none, the filter that the page sent. "" is none. */
int xt_view_set_filter(struct xt_cursor *cursor, const char *filter, size_t *fault_at,
		       struct xt_error *err);

int xt_paint(const struct xt_painting *painting, const struct xt_cursor *whole,
	     struct xt_error *err);
