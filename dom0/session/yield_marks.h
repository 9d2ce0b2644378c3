/*
 * Measuring the offset of dom0's counter, by a hypercall that every stock Xen logs
 *
 *   dom0:   read ─ SCHEDOP_yield ─────── read
 *   Xen:                 └─ sched.yield
 *
 * With the true offset, every mark has a record between its two readings. dom0's kernel yields too,
 * and a record does not say whose it is. So we find all the offsets with which that holds, and the
 * bound covers them all. Another's records can widen it, and cannot make it wrong.
 */
#pragma once

#include "formats/base/common.h"

enum {
	XT_EVENT_YIELD = 0x28005,
	XT_YIELD_MARKS = 16,
	XT_MAX_YIELD_RECORDS = 512,
};

/* Start it zeroed, and fill in the list. */
struct xt_yield_marks {
	struct xt_yield_mark {
		uint64_t before_tsc;
		uint64_t after_tsc;
	} list[XT_YIELD_MARKS];

	bool lacks_records;
	size_t record_count;
	uint64_t record_tscs[XT_MAX_YIELD_RECORDS];
};

/* Find dom0's yields among one CPU's records. */
void xt_yield_marks_scan(struct xt_yield_marks *marks, const uint32_t *records, size_t len);

/* What to add to dom0's counter, modulo 2^64. Neither changes if no offset fits. */
bool xt_yield_marks_find_offset(const struct xt_yield_marks *marks, uint64_t *offset,
				uint64_t *bound_cycles);
