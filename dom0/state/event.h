/* An event on the timeline, as the merger delivers it and as all that tracks state takes it. */
#pragma once

#include "dom0/state/context_switch.h"

enum {
	XT_NO_CPU = UINT16_MAX,
};

enum xt_event_kind {
	XT_EVENT_IS_RECORD,
	XT_EVENT_BEGINS_GAP, /* the same LOST record follows, when the gap ends */
	XT_EVENT_ENDS_GAP,
	XT_EVENT_BEGINS_SILENCE, /* its record is the next on its CPU, and is yet to come */
};

struct xt_event {
	uint64_t time;
	/* Its own, or else that of the record before it. It never goes back on a CPU. */
	uint64_t tsc;
	const uint32_t *record;	   /* borrowed for the call */
	struct xt_vcpu_id running; /* or XT_NOBODY */
	uint16_t host;
	uint16_t cpu;
	enum xt_event_kind kind;
	bool is_made_up; /* the trace has no record of it */
	bool is_hole;	 /* such a gap, in which nothing was being recorded, or may have been */
	/*
	 * 0 for Xen's; else the number of a node's run, and all is as node_stream.h says. Such a
	 * gap hides nothing of Xen's.
	 */
	uint16_t node;
	uint32_t capture; /* its place among its host's */
};

/* Whether it stands for one of the trace's records. Each has exactly one such event. */
static inline bool xt_event_is_recorded(const struct xt_event *event)
{
	return (event->kind == XT_EVENT_IS_RECORD || event->kind == XT_EVENT_ENDS_GAP) &&
	       !event->is_made_up;
}

typedef void xt_event_handler(void *context, const struct xt_event *event);
