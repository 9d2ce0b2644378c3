#include "dom0/render/basics.h"

#include <stdio.h>

#include "formats/base/units.h"

const char *xt_provenance_word(enum xt_provenance provenance, const char *from_records)
{
	const char *const words[] = {
		[XT_NOT_KNOWN] = "unknown",
		[XT_FROM_TRACE] = "trace",
		[XT_FROM_OPTION] = "option",
		[XT_FROM_RECORDS] = from_records,
	};

	return words[provenance];
}

struct xt_datum xt_cycles_as_ns(const struct xt_trace *trace, uint64_t cycles)
{
	return XT_IF_KNOWN(trace->cpu_khz, XT_AS_NS(xt_cycles_to_ns(cycles, trace->cpu_khz)));
}

void xt_render_time(struct xt_answer *object, const char *name, const struct xt_trace *trace,
		    uint64_t cycles)
{
	char key[64];

	snprintf(key, sizeof(key), "%s_ns", name);
	xt_answer_set(object, key, xt_cycles_as_ns(trace, cycles));
	snprintf(key, sizeof(key), "%s_cycles", name);
	xt_answer_set(object, key, XT_AS_COUNT(cycles));
}

void xt_render_clock(struct xt_answer *object, uint32_t khz, enum xt_provenance source)
{
	xt_answer_set(object, "cpu_khz", XT_IF_KNOWN(khz, XT_AS_COUNT(khz)));
	xt_answer_set(object, "cpu_khz_source",
		      XT_AS_TEXT(xt_provenance_word(source, "estimated")));
}

void xt_render_basics(struct xt_answer *object, const struct xt_trace *trace, uint64_t cycles)
{
	xt_render_time(object, "duration", trace, cycles);
	xt_render_clock(object, trace->cpu_khz, trace->rate_source);
	xt_answer_set(object, "lost_records", XT_AS_COUNT(trace->tally.lost));
	xt_answer_set(object, "lost_records_exact",
		      XT_AS_BOOL(!trace->tally.gaps && !trace->breaks));
	xt_answer_set(object, "ending", XT_AS_TEXT(xt_ending_name(trace->ending)));
}
