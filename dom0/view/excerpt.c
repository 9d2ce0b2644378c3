#include "dom0/view/excerpt.h"

#include <stdlib.h>

static struct xt_instant make_instant(uint64_t time)
{
	return (struct xt_instant){ .is_given = true, .is_in_cycles = true, .amount = time };
}

int xt_excerpt_open(struct xt_excerpt *excerpt, const struct xt_cursor *whole, uint64_t from_time,
		    uint64_t to_time, const char *filter, struct xt_error *err)
{
	const struct xt_instant from = make_instant(xt_min(from_time, whole->trace->end_time));
	const struct xt_instant to = make_instant(xt_max(to_time, from.amount));
	struct xt_trace *trace = &excerpt->trace;

	*excerpt =
		(struct xt_excerpt){ *whole->trace,
				     { trace, whole->schemas, &excerpt->filter, *filter != '\0' } };
	/* The range is in the hosts too. All else is shared. */
	trace->hosts = calloc(trace->host_count, sizeof(*trace->hosts));
	if (!trace->hosts)
		return XT_FAIL_MEMORY(err);
	memcpy(trace->hosts, whole->trace->hosts, trace->host_count * sizeof(*trace->hosts));
	if (*filter &&
	    xt_filter_compile(filter, whole->schemas, &excerpt->filter, &excerpt->fault_at, err))
		return -EINVAL;
	return xt_trace_set_range(trace, &from, &to, err)
		       ?: xt_cursor_prepare(&excerpt->cursor, err);
}

void xt_excerpt_close(struct xt_excerpt *excerpt)
{
	xt_cursor_release(&excerpt->cursor);
	xt_filter_destroy(excerpt->filter);
	free(excerpt->trace.hosts);
}

static uint64_t weigh_capture(const struct xt_scan *scan, const struct xt_time_scale *clock,
			      uint64_t from_time, uint64_t to_time)
{
	const struct xt_checkpoints *checkpoints = &scan->checkpoints;
	uint64_t first = 0;

	for (size_t i = 0; i < checkpoints->count; i++) {
		uint64_t time = xt_time_scale_apply(clock, checkpoints->list[i].tsc);

		if (time > to_time)
			return checkpoints->list[i].offset - first;
		if (time < from_time)
			first = checkpoints->list[i].offset;
	}
	return scan->facts.end - xt_min(first, scan->facts.end);
}

uint64_t xt_trace_weigh(const struct xt_trace *trace, uint64_t from_time, uint64_t to_time)
{
	/* A node's stream is always read from its start. */
	double share_of_nodes =
		to_time < trace->end_time ? (double)to_time / (double)trace->end_time : 1;
	uint64_t bytes = 0;

	for (const struct xt_traced_host *host = trace->hosts;
	     host < trace->hosts + trace->host_count; host++) {
		for (size_t i = 0; i < host->segment_count; i++)
			bytes += weigh_capture(&host->segments[i].capture->scan, &host->clock,
					       from_time, to_time);
	}
	for (size_t i = 0; i < trace->run_count; i++) {
		for (size_t k = 0; k < trace->runs[i]->stream_count; k++)
			bytes += (uint64_t)(share_of_nodes *
					    (double)trace->runs[i]->streams[k].version.size);
	}
	return bytes;
}
