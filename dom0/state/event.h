/* An event on the timeline, as the merger delivers it and as all that tracks state takes it. */
#pragma once

#include "dom0/state/context_switch.h"
#include "formats/base/buffer.h"

enum {
	XT_NO_CPU = UINT16_MAX,
	XT_NO_VCPU = UINT16_MAX, /* of a gap in all of a node's streams */
};

enum xt_event_kind {
	XT_EVENT_IS_RECORD,
	XT_EVENT_BEGINS_GAP, /* the same LOST record follows, when the gap ends */
	XT_EVENT_ENDS_GAP,
	XT_EVENT_BEGINS_SILENCE, /* its record is the next on its CPU, and is yet to come */
};

enum xt_record_origin {
	XT_RECORDED,
	XT_MADE_UP,
	XT_MADE_UP_FOR_HOLE,
};

/* An event of a node or of a foreign trace, or one end of a gap there. */
struct xt_ctf_record {
	uint64_t tsc; /* on its host's counter. A live one that comes late keeps its own */
	uint32_t id;  /* XT_EVENT_LOST for a gap */
	enum xt_event_kind kind;
	enum xt_record_origin origin;
	uint16_t vcpu;
	uint16_t class; /* as its node numbers them */
	struct xt_span payload;
	uint64_t gap_first_tsc;
	uint32_t lost; /* in its gap; 0 if that is not known */
	/* The rest is 0 in a foreign trace. */
	uint64_t bound_cycles; /* of its TSC */
	uint64_t node_time; /* by the node's own clock; of a gap, its packet's beginning or end */
	/* Its stream and offset. With xt_event.node it names the event, whatever else is read. */
	uint64_t position;
};

struct xt_event {
	uint64_t time;
	/* Its own, or else that of the record before it. It never goes back on a CPU. */
	uint64_t tsc;
	/* Xen's events have the first, and all others the second. It is borrowed for the call. */
	const uint32_t *record;
	const struct xt_ctf_record *ctf;
	struct xt_vcpu_id running; /* or XT_NOBODY */
	uint16_t host;
	uint16_t cpu;
	enum xt_event_kind kind;
	bool is_made_up; /* the trace has no record of it */
	bool is_hole;	 /* such a gap, in which nothing was being recorded, or may have been */
	uint16_t node;	 /* the number of a node's run, or 0. A node's gap hides nothing of Xen's */
	uint32_t capture; /* its place among its host's */
};

/* Whether it stands for one of the trace's records. Each has exactly one such event. */
static inline bool xt_event_is_recorded(const struct xt_event *event)
{
	return (event->kind == XT_EVENT_IS_RECORD || event->kind == XT_EVENT_ENDS_GAP) &&
	       !event->is_made_up;
}

static inline uint32_t xt_event_id(const struct xt_event *event)
{
	return event->ctf ? event->ctf->id : xt_header_event(event->record[0]);
}

/* Returns false if it is not one end of a gap. */
static inline bool xt_event_get_loss(const struct xt_event *event, struct xt_loss *loss)
{
	if (!event->ctf)
		return xt_loss_decode(event->record, loss);
	*loss = (struct xt_loss){ event->ctf->lost, event->running, event->ctf->gap_first_tsc,
				  event->ctf->tsc };
	return event->kind != XT_EVENT_IS_RECORD;
}

typedef void xt_event_handler(void *context, const struct xt_event *event);
