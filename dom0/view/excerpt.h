/* An excerpt: a trace that is open, with a range and a filter of its own. */
#pragma once

#include "dom0/trace/cursor.h"

/* It must not move. */
struct xt_excerpt {
	struct xt_trace trace;
	struct xt_cursor cursor;
	struct xt_filter *filter;
	size_t fault_at; /* after -EINVAL, the place in the filter */
};

/* The filters of @whole do not count, and "" is none. Close it whatever this returns. */
int xt_excerpt_open(struct xt_excerpt *excerpt, const struct xt_cursor *whole, uint64_t from_time,
		    uint64_t to_time, const char *filter, struct xt_error *err);
void xt_excerpt_close(struct xt_excerpt *excerpt);

/* About how many bytes a replay of that range must read. */
uint64_t xt_trace_weigh(const struct xt_trace *trace, uint64_t from_time, uint64_t to_time);
