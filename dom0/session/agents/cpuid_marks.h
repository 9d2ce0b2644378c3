/*
 * Anchoring by CPUID marks, for an HVM or PVH guest, whose TSC has an offset that nothing tells
 *
 *   guest:   RDTSC ─ CPUID(leaf) ──────────────── RDTSC
 *   Xen:               exit ── cpuid(leaf) ── entry
 *
 * The guest's first reading is before Xen's exit record, and its second after the entry record.
 * Each mark so bounds the offset on both sides, and the tightest bounds of many give the anchor.
 * The leaves are drawn at random, so that one guest cannot forge another's marks.
 */
#pragma once

#include "formats/ctf/anchor.h"
#include "formats/wire/message.h"

enum {
	XT_CPUID_MARKS = 48,
};

/* One guest's. Fill in the leaf, a multiple of XT_WIRE_MAX_MARKS, and zero the rest. */
struct xt_cpuid_marks {
	uint32_t first_leaf;
	struct xt_mark {
		uint64_t before_time;
		uint64_t after_time;
		uint64_t exit_tsc;
		uint64_t entry_tsc;
	} list[XT_CPUID_MARKS];
};

/* One CPU's, between windows. Start it zeroed. */
struct xt_mark_scan {
	uint64_t exit_tsc;
	struct xt_mark *open;
};

/* Read the text of MARKED. */
bool xt_cpuid_marks_take_times(struct xt_cpuid_marks *marks, const char *text);

/* Find the marks of any of @all among one CPU's records. */
void xt_cpuid_marks_scan(struct xt_mark_scan *scan, struct xt_cpuid_marks *const *all, size_t count,
			 const uint32_t *records, size_t len);

/* False if too few were found, or they contradict each other. */
bool xt_cpuid_marks_make_anchor(const struct xt_cpuid_marks *marks, uint32_t node_khz,
				uint32_t host_khz, struct xt_anchor *anchor);
