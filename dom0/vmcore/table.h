/*
 * Xen's table of trace buffers (t_info), in a dump
 *
 *   | pages of a ring:2 | for each possible CPU, 0 or where its frames are:2 | frames:4 each |
 *
 * Xen puts CPU n's frames at word first + n * pages, where first is the word after the offsets,
 * and leaves the rest zero. That is regular enough to know a table that has no signature.
 */
#pragma once

#include "dom0/vmcore/core.h"
#include "formats/xentrace/patches.h"

struct xt_ring_table {
	uint64_t found_at; /* the signature's frame, or else the table's */
	bool is_signed;
	struct xt_tbuf_signature signature; /* or zeroed */
	uint32_t ring_pages;
	uint32_t cpu_count; /* without a signature, up to the last that has a ring */
	uint32_t *words;    /* with zeros for pages that the dump lacks */
};

/* Whether @page is a signature that belongs at @frame, and no copy of one. */
bool xt_page_is_signature(const void *page, uint64_t frame);

/* A quick test, which few other pages pass. */
bool xt_page_may_be_table(const void *page);

/* Check and load what the signature or table at @frame stands for. Release it in any case. */
int xt_ring_table_load(struct xt_ring_table *table, const struct xt_core *core, uint64_t frame,
		       struct xt_error *err);
void xt_ring_table_release(struct xt_ring_table *table);

/* The frames of a CPU's ring, with 0 for one that is not known; or NULL if it has no ring. */
const uint32_t *xt_ring_table_frames(const struct xt_ring_table *table, uint32_t cpu);
