#include "dom0/session/yield_marks.h"

#include "formats/xentrace/record.h"

void xt_yield_marks_scan(struct xt_yield_marks *marks, const uint32_t *records, size_t len)
{
	const uint32_t *end = records + len / sizeof(*records);

	for (const uint32_t *at = records; at < end && at + xt_header_total_words(*at) <= end;
	     at += xt_header_total_words(*at)) {
		marks->lacks_records |= xt_header_event(*at) == XT_EVENT_LOST;
		if (xt_header_event(*at) != XT_EVENT_YIELD || !(*at & XT_HEADER_HAS_TSC) ||
		    !xt_header_payload_words(*at) || xt_record_payload(at)[0] != 0)
			continue;
		if (marks->record_count < XT_MAX_YIELD_RECORDS)
			marks->record_tscs[marks->record_count++] = xt_record_tsc(at);
		else
			marks->lacks_records = true;
	}
}

static bool has_record(const struct xt_yield_marks *marks, const struct xt_yield_mark *mark,
		       uint64_t offset)
{
	XT_EACH (tsc, marks->record_tscs, marks->record_count) {
		if (*tsc - offset - mark->before_tsc <= mark->after_tsc - mark->before_tsc)
			return true;
	}
	return false;
}

static bool fits(const struct xt_yield_marks *marks, uint64_t offset)
{
	XT_EACH (mark, marks->list, XT_YIELD_MARKS) {
		if (!has_record(marks, mark, offset))
			return false;
	}
	return true;
}

/* The least offset that fits puts some record at a mark's end, and the greatest at a start. */
bool xt_yield_marks_find_offset(const struct xt_yield_marks *marks, uint64_t *offset,
				uint64_t *bound_cycles)
{
	int64_t least = INT64_MAX;
	int64_t greatest = INT64_MIN;

	XT_EACH (tsc, marks->record_tscs, marks->record_count) {
		XT_EACH (mark, marks->list, XT_YIELD_MARKS) {
			int64_t at_end = (int64_t)(*tsc - mark->after_tsc);
			int64_t at_start = (int64_t)(*tsc - mark->before_tsc);

			if (at_end < least && fits(marks, at_end))
				least = at_end;
			if (at_start > greatest && fits(marks, at_start))
				greatest = at_start;
		}
	}
	if (marks->lacks_records || least > greatest)
		return false;
	*bound_cycles = ((uint64_t)greatest - (uint64_t)least) / 2 + 1;
	*offset = (uint64_t)least + *bound_cycles;
	return true;
}
