#include "dom0/trace/instant.h"

#include <stdio.h>

#include "formats/base/units.h"

int xt_parse_instant(const char *text, struct xt_instant *instant, struct xt_error *err)
{
	const char *amount = text + (*text == '-');
	const char *unit = strcasestr(amount, "cycles");
	char digits[32];

	*instant = (struct xt_instant){ true, amount != text, .is_in_cycles = unit };
	if (!unit)
		return xt_parse_duration(amount, XT_NS_PER_S, &instant->amount, err);
	if (snprintf(digits, sizeof(digits), "%.*s", (int)(unit - amount), amount) >=
		    (int)sizeof(digits) ||
	    strlen(unit) != strlen("cycles") || xt_parse_count(digits, &instant->amount, err))
		return XT_FAIL(err, EINVAL, "bad-number",
			       "\"%s\" is not a count of cycles, such as 3000000cycles", text);
	return 0;
}

int xt_trace_resolve_instant(const struct xt_trace *trace, const struct xt_instant *instant,
			     bool is_last, uint64_t *time, struct xt_error *err)
{
	uint64_t amount = instant->amount;

	if (!instant->is_given)
		return 0;
	if (!instant->is_in_cycles && !trace->cpu_khz)
		return XT_FAIL(
			err, EINVAL, "no-clock",
			"%s needs the clock rate, which is not known; give --cpu-hz, or a time such as 3000000cycles",
			is_last ? "--to" : "--from");
	if (instant->counts_from_end) {
		uint64_t end = instant->is_in_cycles
				       ? trace->unscoped_end_time
				       : xt_cycles_to_ns(trace->unscoped_end_time, trace->cpu_khz);

		amount = end - xt_min(amount, end);
	}
	*time = instant->is_in_cycles ? amount
				      : xt_ns_to_cycles(amount + is_last, trace->cpu_khz) - is_last;
	return 0;
}

int xt_trace_resolve_range(const struct xt_trace *trace, const struct xt_instant *from,
			   const struct xt_instant *to, struct xt_range *range,
			   struct xt_error *err)
{
	uint64_t from_time = 0;
	uint64_t to_time = UINT64_MAX;

	if (xt_trace_resolve_instant(trace, from, false, &from_time, err) ||
	    xt_trace_resolve_instant(trace, to, true, &to_time, err))
		return -EINVAL;
	/* On a clock slower than 1 GHz, a single nanosecond may hold no cycle. */
	if (from_time && from_time - 1 > to_time)
		return XT_FAIL(err, EINVAL, "usage", "--from is later than --to; swap them");
	if (from_time > trace->unscoped_end_time)
		xt_note(&trace->options.capture.notes, "empty-range",
			"--from is after the end of %s, which is %s long",
			trace->options.foreign_count && trace->options.scope
				? "the trace"
				: xt_trace_borrow_name(trace),
			xt_format_cycles(trace->unscoped_end_time, trace->cpu_khz).text);
	*range = (struct xt_range){ xt_max(from_time, trace->start_time),
				    xt_min(to_time, trace->end_time) };
	return 0;
}
