/*
 * Finding Xen's trace buffers in a dump
 *
 * A guest can put a signature, a table and rings in its own memory, and nothing in a page says
 * whose it is. So the whole dump is searched, and where there are several the user must choose.
 * A signature does not outrank a bare table, or a guest of a stock Xen could win with one.
 */
#pragma once

#include "dom0/vmcore/table.h"

struct xt_search {
	const struct xt_core *core;
	const struct xt_notes *notes;
	uint64_t chosen_frame; /* if not 0, nothing is searched */
	void (*progress)(void *context, uint64_t done, uint64_t total);
	void *progress_context;
};

/* Release @table in any case. */
int xt_search_rings(const struct xt_search *search, struct xt_ring_table *table,
		    struct xt_error *err);
