/* Times as users give them. */
#pragma once

#include "dom0/trace/trace.h"

struct xt_instant {
	bool is_given;
	bool counts_from_end;
	bool is_in_cycles;
	uint64_t amount; /* else in ns */
};

/* "1.5s", "-200ms" or "3000cycles". A bare number is seconds. */
int xt_parse_instant(const char *text, struct xt_instant *instant, struct xt_error *err);

/* The first cycle of @instant, or the last. It leaves *@time alone if none is given. */
int xt_trace_resolve_instant(const struct xt_trace *trace, const struct xt_instant *instant,
			     bool is_last, uint64_t *time, struct xt_error *err);

/* The part of @trace that --from and --to choose. */
int xt_trace_resolve_range(const struct xt_trace *trace, const struct xt_instant *from,
			   const struct xt_instant *to, struct xt_range *range,
			   struct xt_error *err);
