/*
 * The records that are still intact in one ring
 *
 *   | cons | prod | the newer lap, from offset 0 | the rest of the older lap, to the end |
 *                                                ^ prod
 *
 * Consuming a record does not erase it. But the newer lap ends in the middle of some older record,
 * and a payload, which a guest may have chosen, can look like a header. No record is longer than
 * ten words, so one of any ten words begins a true one. We follow all ten, and believe only what
 * comes after the point where those that stay possible have met. The same serves after a missing
 * page, or damage.
 */
#pragma once

#include "dom0/vmcore/core.h"
#include "formats/base/buffer.h"
#include "formats/xentrace/record.h"

struct xt_ring_recover {
	uint32_t cons;
	uint32_t prod;
	bool has_bad_index;
	bool is_full;	  /* so Xen was dropping new records, or overwriting old ones */
	bool is_damaged;  /* some records are left out, other than those of absent pages */
	bool lacks_start; /* there were older records than these */
	bool lacks_end;	  /* there may have been newer ones */
	uint32_t absent_pages;
};

/* Whether @page has possible indices for a ring of @pages, and then records. */
bool xt_page_begins_ring(const uint32_t *page, uint32_t pages);

/*
 * Append the records of the ring in @frames to @records, oldest first and with a gap wherever some
 * are missing in between. Returns 0 or -ENOMEM.
 */
int xt_ring_recover_read(struct xt_ring_recover *laps, const struct xt_core *core,
			 const uint32_t *frames, uint32_t pages, struct xt_buffer *records);
