/* Lanes: the rows of the timeline. The scan names them all, before any event is read. */
#pragma once

#include "dom0/export/intern.h"
#include "dom0/trace/trace.h"

enum {
	XT_MAX_LANES = 8192,
	XT_GUEST_COLOURS = 8, /* in page/theme.css */
	XT_NO_LANE = UINT16_MAX,
};

enum xt_lane_kind {
	XT_LANE_OF_CPU,	  /* which domain had it */
	XT_LANE_OF_VCPU,  /* its runstate */
	XT_LANE_OF_GUEST, /* a node's threads and events on one vCPU */
};

struct xt_view_lane {
	uint16_t kind;
	uint16_t host;
	uint16_t domain; /* 0 for a CPU */
	uint16_t number;
	uint16_t colour; /* of its domain: 0 for dom0, and the guests cycle through the others */
	/* Outside these, nothing of it was being recorded. */
	uint64_t from_time;
	uint64_t to_time;
};

/* By host: its CPUs, and then each vCPU with its guest's lane. Start it zeroed. */
struct xt_view_lanes {
	struct xt_view_lane *list;
	size_t count;
	bool are_cut; /* at the limit */
	struct xt_intern places;
};

/* Returns 0 or -ENOMEM. Release them in either case. */
int xt_view_lanes_list(struct xt_view_lanes *lanes, const struct xt_trace *trace);
void xt_view_lanes_release(struct xt_view_lanes *lanes);

/* Of its domain, or NULL. */
const char *xt_view_lane_borrow_name(const struct xt_view_lane *lane, const struct xt_trace *trace);

/* These give XT_NO_LANE if there is none. */
uint16_t xt_view_lanes_find(const struct xt_view_lanes *lanes, enum xt_lane_kind kind,
			    uint16_t host, struct xt_vcpu_id who);

static inline uint16_t xt_view_lanes_find_cpu(const struct xt_view_lanes *lanes, uint16_t host,
					      uint16_t cpu)
{
	return xt_view_lanes_find(lanes, XT_LANE_OF_CPU, host, (struct xt_vcpu_id){ 0, cpu });
}

static inline uint16_t xt_view_lanes_place_event(const struct xt_view_lanes *lanes,
						 const struct xt_event *event)
{
	return event->node
		       ? xt_view_lanes_find(lanes, XT_LANE_OF_GUEST, event->host, event->running)
		       : xt_view_lanes_find_cpu(lanes, event->host, event->cpu);
}

/* The time after which a node's run has no data. */
uint64_t xt_view_run_end_time(const struct xt_trace *trace, const struct xt_run *run);
