/*
 * The overview: all lanes of a large trace, painted once at every scale that is too slow to replay
 *
 *   | header | finest level | one with half as many columns | ... | names of threads |
 *
 * A level is rows of tiles in time order, and a row has XT_TILE_COLUMNS pixels of each lane. Like
 * the index, it is only a cache. Where it cannot be kept, it is a temporary file.
 */
#pragma once

#include "dom0/view/raster.h"

/* This many bytes can be replayed within the time that a zoom may take. */
#define XT_QUICK_BYTES (16 * XT_MIB)

struct xt_overview {
	int fd; /* -1 for a trace that is quick to replay whole */
	size_t lane_count;
	struct xt_grid finest;
	struct xt_thread_names threads;
};

/* Close it whatever this returns. */
int xt_overview_open(struct xt_overview *overview, const struct xt_cursor *whole,
		     const struct xt_view_lanes *lanes, struct xt_error *err);
void xt_overview_close(struct xt_overview *overview);

/* The @grid lies within the trace, and is no finer than the finest. */
int xt_overview_read(const struct xt_overview *overview, uint16_t lane, const struct xt_grid *grid,
		     struct xt_pixel *pixels, struct xt_error *err);
