#include "dom0/session/agents/cpuid_marks.h"

#include <stdlib.h>

#include "dom0/session/agents/anchoring.h"
#include "formats/xentrace/record.h"

enum {
	EVENT_ENTRY = 0x81001,
	EVENT_EXIT = 0x81002,
	/* From Xen 4.19 on, AMD's exits have this id. */
	EVENT_SVM_EXIT = 0x81003,
	EVENT_CPUID = 0x8200e,
	FLAG_64_BITS = 0x100,
	CLASS_HVM = 0x80000,
	MIN_MARKS = 3,
};

bool xt_cpuid_marks_take_times(struct xt_cpuid_marks *marks, const char *text)
{
	for (size_t i = 0; i < 2 * (size_t)XT_CPUID_MARKS; i++) {
		char *end = NULL;
		uint64_t time = strtoull(text, &end, 10);

		if (end == text)
			return false;
		*(i % 2 ? &marks->list[i / 2].after_time : &marks->list[i / 2].before_time) = time;
		text = end;
	}
	return true;
}

static struct xt_mark *find_mark(struct xt_cpuid_marks *const *all, size_t count, uint32_t leaf)
{
	if ((leaf & ~XT_WIRE_MARK_LEAF_MASK) != XT_WIRE_MARK_LEAVES)
		return NULL;
	for (size_t i = 0; i < count; i++) {
		if (leaf - all[i]->first_leaf < XT_CPUID_MARKS)
			return &all[i]->list[leaf - all[i]->first_leaf];
	}
	return NULL;
}

void xt_cpuid_marks_scan(struct xt_mark_scan *scan, struct xt_cpuid_marks *const *all, size_t count,
			 const uint32_t *records, size_t len)
{
	const uint32_t *end = records + len / sizeof(*records);

	for (const uint32_t *at = records; at < end && at + xt_header_total_words(*at) <= end;
	     at += xt_header_total_words(*at)) {
		uint32_t id = xt_header_event(*at) & ~FLAG_64_BITS;
		uint64_t tsc = *at & XT_HEADER_HAS_TSC ? xt_record_tsc(at) : 0;

		if (id == EVENT_CPUID && xt_header_payload_words(*at) && scan->exit_tsc) {
			scan->open = find_mark(all, count, xt_record_payload(at)[0]);
			if (scan->open)
				*scan->open =
					(struct xt_mark){ scan->open->before_time,
							  scan->open->after_time, scan->exit_tsc };
		} else if (id == EVENT_EXIT || id == EVENT_SVM_EXIT) {
			*scan = (struct xt_mark_scan){ tsc };
		} else if (id == EVENT_ENTRY || !(id & CLASS_HVM)) {
			/* After a switch or a loss, the next entry may be another vCPU's. */
			if (scan->open && id == EVENT_ENTRY)
				scan->open->entry_tsc = tsc;
			*scan = (struct xt_mark_scan){ 0 };
		}
	}
}

bool xt_cpuid_marks_make_anchor(const struct xt_cpuid_marks *marks, uint32_t node_khz,
				uint32_t host_khz, struct xt_anchor *anchor)
{
	uint64_t node_time = marks->list[XT_CPUID_MARKS / 2].before_time;
	uint64_t earliest_tsc = 0;
	uint64_t latest_tsc = UINT64_MAX;
	size_t found = 0;

	XT_EACH (mark, marks->list, XT_CPUID_MARKS) {
		const struct xt_anchor exit = { mark->before_time, mark->exit_tsc };
		const struct xt_anchor entry = { mark->after_time, mark->entry_tsc };

		if (!mark->exit_tsc || !mark->entry_tsc)
			continue;
		latest_tsc =
			xt_min(latest_tsc, xt_anchor_extend(&exit, node_time, node_khz, host_khz));
		earliest_tsc = xt_max(earliest_tsc,
				      xt_anchor_extend(&entry, node_time, node_khz, host_khz));
		found++;
	}
	if (found < MIN_MARKS || earliest_tsc > latest_tsc)
		return false;

	uint64_t half = (latest_tsc - earliest_tsc) / 2 + 1;
	*anchor = (struct xt_anchor){ node_time, earliest_tsc + half, half, XT_ANCHOR_CPUID_MARKS };
	return true;
}
