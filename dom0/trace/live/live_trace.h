/*
 * A live trace: one running host, with no captures and no end
 *
 * Its domains and runs are added as they appear, so unlike any other trace it belongs to one
 * thread. Each CPU of Xen and each vCPU of a node is a stream that queues what arrives, until the
 * trace's one replay takes it. The caller says up to when all streams are complete, and that
 * becomes the watermark of each empty one. An event that still comes later is delivered at once,
 * with the time that its stream had reached.
 *
 * There is one clock, so an event's time is its TSC.
 */
#pragma once

#include "dom0/trace/cursor.h"

/* One life of one node. Everything is copied. */
struct xt_live_node {
	const char *name;
	uint32_t domain;
	const char *uuid; /* or NULL */
	uint32_t clock_khz;
	struct xt_span events_xml; /* from XT_CLASS_XML_BEGIN to XT_CLASS_XML_END */
};

struct xt_live_trace;
struct xt_live_run;

/* @host has only a name, a CPU count, a rate and a platform. NULL means no memory. */
struct xt_live_trace *xt_live_trace_create(const struct xt_traced_host *host,
					   const struct xt_listener *listener,
					   const struct xt_notes *notes);
void xt_live_trace_destroy(struct xt_live_trace *live); /* accepts NULL */

/* A cursor on all its time. The listener passes events to it. */
struct xt_cursor xt_live_trace_cursor(const struct xt_live_trace *live);

/* It grows when domains, runs or classes change. Cursors and formatters must then be renewed. */
uint64_t xt_live_trace_edition(const struct xt_live_trace *live);

/* Replace all domains by those in these key/value @records. */
void xt_live_trace_set_domains(struct xt_live_trace *live, const struct xt_buffer *records);

/* An xt_window_handler, which copies the records to the end of their CPU's stream. */
void xt_live_trace_add_window(void *context, uint32_t cpu, const uint32_t *records, size_t len);

/* Xen's records are complete before @tsc. Cursors can track states from the first such time. */
void xt_live_trace_set_xen_watermark(struct xt_live_trace *live, uint64_t tsc);

/* Deliver all from before @tsc. Returns 0, or -ENOMEM if any call so far ran out of memory. */
int xt_live_trace_advance(struct xt_live_trace *live, uint64_t tsc);

/* The run lasts as long as the trace. NULL comes with @err. */
struct xt_live_run *xt_live_trace_add_run(struct xt_live_trace *live,
					  const struct xt_live_node *node, uint64_t started_tsc,
					  struct xt_error *err);
int xt_live_run_add_classes(struct xt_live_run *run, struct xt_span events_xml,
			    struct xt_error *err);

/* A run's packets wait for its first anchor. */
void xt_live_run_add_anchor(struct xt_live_run *run, const struct xt_anchor *anchor);

/* What a run may queue is bounded. A packet that is dropped shows as a loss in the next one. */
void xt_live_run_add_packet(struct xt_live_run *run, struct xt_span packet);

/* All its events from before @node_time have been added. XT_STREAM_ENDED ends the run. */
void xt_live_run_set_watermark(struct xt_live_run *run, uint64_t node_time);

/* Drop nodes' events from after @last_tsc. Returns the TSC before which all runs are complete. */
uint64_t xt_live_trace_bound_runs(struct xt_live_trace *live, uint64_t last_tsc);

/* Nodes' events that were not delivered: dropped, too far ahead, or still without an anchor. */
uint64_t xt_live_trace_count_skipped(const struct xt_live_trace *live);
