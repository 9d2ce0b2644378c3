/*
 * A trace: any number of captures, on one timeline
 *
 * Captures from one boot of one host share its TSC. Different hosts are placed by a pool's
 * soundings or their wall clocks, and their cycles are scaled to the first one's rate.
 *
 * A trace does not change once it is open, so any number of cursors can read it, on any threads.
 */
#pragma once

#include "dom0/trace/ctf/recording.h"
#include "dom0/trace/host.h"

enum {
	XT_MAX_HOSTS = 1024,
};

/* What a command has a use for. Leaving some out changes no time. */
enum xt_trace_scope {
	XT_SCOPE_ALL,
	XT_SCOPE_XEN_HOSTS, /* no foreign trace */
	XT_SCOPE_XEN_TIME,  /* and only the time in which Xen was recorded, if it was */
};

struct xt_trace_options {
	struct xt_capture_options capture;
	struct xt_host_hints hints;
	enum xt_trace_scope scope;
	bool are_separate; /* each capture that names no host is from one of its own */
	/* Foreign traces, which become the last hosts. Each that is taken over is set to NULL. */
	struct xt_capture **foreign;
	size_t foreign_count;
	/* They are borrowed, and have not been scanned. */
	struct xt_recording *const *recordings;
	size_t recording_count;
	bool lacks_input; /* a note has said what */
};

/* Both ends are included. If it is empty, @from_time is the greater. */
struct xt_range {
	uint64_t from_time;
	uint64_t to_time;
};

struct xt_trace {
	struct xt_trace_options options;
	struct xt_traced_host *hosts;
	size_t host_count;
	size_t capture_count;
	uint32_t cpu_khz; /* of the timeline; 0 if unknown */
	enum xt_provenance rate_source;
	uint64_t start_time; /* 0, unless the scope leaves out what came first */
	uint64_t end_time;
	uint64_t unscoped_end_time; /* from which a user counts back */
	long double origin_ns;	    /* since 1970, at the time 0 */
	struct xt_counts tally;	    /* without its times */
	uint64_t breaks; /* see xt_capture_count_breaks(); and places where parts are missing */
	enum xt_ending ending;
	uint32_t incomplete_count; /* captures, each of which is one of the breaks */

	struct xt_run **runs; /* of all recordings, by xt_event.node less 1 */
	size_t run_count;
	struct xt_node_counts node_counts; /* they are not in the tally */
};

/* Each path is a capture, a folder of them, or "-". */
int xt_trace_open(const char *const *paths, size_t count, const struct xt_trace_options *options,
		  struct xt_trace **out, struct xt_error *err);
void xt_trace_close(struct xt_trace *trace); /* accepts NULL */

/* A running host has no end yet: see live/live_trace.h. */
static inline bool xt_trace_is_live(const struct xt_trace *trace)
{
	return trace->end_time == XT_STREAM_ENDED;
}

/* For naming a cache: it changes with the files, and with where their events lie in time. */
uint64_t xt_trace_digest(const struct xt_trace *trace);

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

static inline struct xt_range xt_trace_range(const struct xt_trace *trace)
{
	return (struct xt_range){ trace->start_time, trace->end_time };
}

static inline bool xt_range_has(struct xt_range range, uint64_t time)
{
	return time >= range.from_time && time <= range.to_time;
}

/* Where it begins, which for an empty one is its end. */
static inline uint64_t xt_range_start(struct xt_range range)
{
	return xt_min(range.from_time, range.to_time);
}

static inline uint64_t xt_range_cycles(struct xt_range range)
{
	return range.to_time - xt_range_start(range);
}

/* If it has LOST records, say so in its notes, ending with @consequence; and what nodes lost. */
void xt_trace_explain_losses(const struct xt_trace *trace, const char *consequence);
void xt_trace_explain_node_losses(const struct xt_trace *trace);

/* What to call it in a message. */
static inline const char *xt_trace_borrow_name(const struct xt_trace *trace)
{
	return trace->capture_count == 1 ? xt_traced_host_borrow_file(trace->hosts) : "the trace";
}
