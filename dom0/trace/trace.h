/*
 * A trace: any number of captures, on one timeline
 *
 * Captures from one boot of one host share its TSC. Different hosts are placed by a pool's
 * soundings or their wall clocks, and their cycles are scaled to the first one's rate.
 */
#pragma once

#include "dom0/trace/ctf/recording.h"
#include "dom0/trace/host.h"

enum {
	XT_MAX_HOSTS = 1024,
};

struct xt_trace_options {
	struct xt_capture_options capture;
	struct xt_host_hints hints;
	bool are_separate; /* each capture that names no host is from one of its own */
	/* Foreign traces, which become the last hosts. Each that is taken over is set to NULL. */
	struct xt_capture **foreign;
	size_t foreign_count;
	/* They are borrowed, and have not been scanned. */
	struct xt_recording *const *recordings;
	size_t recording_count;
	bool lacks_input; /* a note has said what */
};

/* A time as a user gives it. */
struct xt_instant {
	bool is_given;
	bool counts_from_end;
	bool is_in_cycles;
	uint64_t amount; /* else in ns */
};

struct xt_trace {
	struct xt_trace_options options;
	struct xt_traced_host *hosts;
	size_t host_count;
	size_t capture_count;
	uint32_t cpu_khz; /* of the timeline; 0 if unknown */
	enum xt_provenance rate_source;
	uint64_t end_time;
	long double origin_ns;	/* since 1970, at the time 0 */
	struct xt_counts tally; /* without its times */
	uint64_t breaks; /* see xt_capture_count_breaks(); and places where parts are missing */
	enum xt_ending ending;
	uint32_t incomplete_count; /* captures, each of which is one of the breaks */

	struct xt_run **runs; /* of all recordings, by xt_event.node less 1 */
	size_t run_count;
	struct xt_node_counts node_counts; /* they are not in the tally */

	/* What is to be read, both ends included. If nothing is, @from_time is the greater. */
	uint64_t from_time;
	uint64_t to_time;
};

/* Each path is a capture, a folder of them, or "-". */
int xt_trace_open(const char *const *paths, size_t count, const struct xt_trace_options *options,
		  struct xt_trace **out, struct xt_error *err);
void xt_trace_close(struct xt_trace *trace); /* accepts NULL */

/* "1.5s", "-200ms" or "3000cycles". A bare number is seconds. */
int xt_parse_instant(const char *text, struct xt_instant *instant, struct xt_error *err);
/* The first cycle of @instant, or the last. It leaves *@time alone if none is given. */
int xt_trace_resolve_instant(const struct xt_trace *trace, const struct xt_instant *instant,
			     bool is_last, uint64_t *time, struct xt_error *err);
int xt_trace_set_range(struct xt_trace *trace, const struct xt_instant *from,
		       const struct xt_instant *to, struct xt_error *err);

/* Drop the foreign traces, and narrow the range to what is left. No time changes. */
int xt_trace_keep_xen(struct xt_trace *trace, struct xt_error *err);

/* Narrow the range to the time that Xen was recorded, if it was. No time changes. */
void xt_trace_keep_xen_span(struct xt_trace *trace);

/* Since 1970, as the timeline begins; or 0 if no capture says. */
static inline uint64_t xt_trace_find_origin_ns(const struct xt_trace *trace)
{
	return trace->origin_ns > 0 && trace->origin_ns < (long double)INT64_MAX
		       ? (uint64_t)trace->origin_ns
		       : 0;
}

/* The name of the node, or foreign trace, that @event is from; or NULL. */
static inline const char *xt_trace_borrow_node(const struct xt_trace *trace,
					       const struct xt_event *event)
{
	return event->node ? trace->runs[event->node - 1]->name : trace->hosts[event->host].node;
}

/* The last run of a node in that domain, or NULL. */
const struct xt_run *xt_trace_find_run(const struct xt_trace *trace, uint16_t host,
				       uint16_t domain);

/* Xen's and the nodes' together, without their times. */
static inline struct xt_counts xt_trace_sum_tallies(const struct xt_trace *trace)
{
	const struct xt_counts *nodes = &trace->node_counts.tally;

	return (struct xt_counts){ trace->tally.records + nodes->records,
				   trace->tally.lost + nodes->lost,
				   trace->tally.gaps + nodes->gaps };
}

static inline bool xt_trace_has_range(const struct xt_trace *trace)
{
	return trace->from_time || trace->to_time < trace->end_time;
}

/* The length of what is to be read. */
static inline uint64_t xt_trace_cycles(const struct xt_trace *trace)
{
	return trace->to_time - xt_min(trace->from_time, trace->to_time);
}

/* If it has LOST records, say so in its notes, ending with @consequence; and what nodes lost. */
void xt_trace_explain_losses(const struct xt_trace *trace, const char *consequence);

/* What to call it in a message. */
static inline const char *xt_trace_borrow_name(const struct xt_trace *trace)
{
	return trace->capture_count == 1 ? xt_traced_host_borrow_file(trace->hosts) : "the trace";
}
