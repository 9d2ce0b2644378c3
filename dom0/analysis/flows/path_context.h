/*
 * The scheduling context of a message: what the vCPUs of its two ends, and dom0's, did while it
 * travelled
 *
 * A path is found from its end backwards, and a replay goes forwards, so all this is kept first.
 */
#pragma once

#include "dom0/analysis/flows/sock_event.h"
#include "dom0/analysis/include/xentrail/plugin.h"
#include "dom0/trace/cursor.h"

enum {
	XT_BACKEND_DOMAIN = 0,
	XT_SCHED_CONTEXT_MAX_ENTRIES = 1024 * 1024,
};

struct xt_sched_interval {
	uint64_t from;
	uint64_t to;
	enum xtp_state state;
	uint16_t holder; /* of the CPU that it waits for, or who paused it; or XTP_NOBODY */
	bool awaits_device_model;
};

/* One vCPU's. */
struct xt_lane {
	struct xtp_who who;
	struct xt_sched_interval *intervals; /* in order, with no hole */
	size_t count;
};

/* The records that xen-patches adds. They do not say which packet they are about. */
enum xt_mark_kind {
	XT_MARK_SENDER_SIGNALS, /* dom0 */
	XT_MARK_COPY_FROM_SENDER,
	XT_MARK_COPY_TO_RECEIVER,
	XT_MARK_RECEIVER_SIGNALLED, /* by dom0 */
};

struct xt_mark {
	uint64_t time;
	enum xt_mark_kind kind;
	uint32_t bytes; /* of a copy */
};

/* A thread's turn on the receiver's vCPU. */
struct xt_thread_turn {
	uint64_t from;
	uint64_t to;
	uint32_t tid;
	char comm[XT_SOCK_EVENT_COMM_BYTES];
	bool has_preempted; /* the receiving thread, which still wants the vCPU */
};

/* Start it zeroed. */
struct xt_sched_context {
	struct xt_lane *lanes;
	size_t lane_count;
	struct xt_mark *marks; /* in order. There are none if some may have been lost */
	size_t mark_count;
	struct xt_thread_turn *turns; /* in order */
	size_t turn_count;
	bool has_switches;
	bool spans_loss;
	bool is_past_limit;
};

/* It replays only the message's own time. Release @sched whatever this returns. */
int xt_sched_context_gather(const struct xt_trace *trace, const struct xt_schema_registry *schemas,
			    const struct xt_link *link, struct xt_sched_context *sched,
			    struct xt_error *err);
void xt_sched_context_release(struct xt_sched_context *sched);

static inline struct xtp_who xt_sock_event_vcpu(const struct xt_sock_event *sock)
{
	return (struct xtp_who){ sock->host, sock->who.domain, sock->who.vcpu };
}

/* Each of the rest accepts NULL for a lane, as one of which nothing is known. */
const struct xt_lane *xt_sched_find_lane(const struct xt_sched_context *sched, struct xtp_who who);

/* Of @preferred's domain, the vCPU that runs at @time: @preferred, or else the last to have begun.
 */
const struct xt_lane *xt_sched_find_current(const struct xt_sched_context *sched,
					    struct xtp_who preferred, uint64_t time);

/* Within the span, the first and the last moment at which @who's domain runs; or else @from. */
struct xt_range xt_sched_find_runs(const struct xt_sched_context *sched, struct xtp_who who,
				   uint64_t from, uint64_t to);

/* The first of its kind within the span, or NULL. */
const struct xt_mark *xt_sched_find_mark(const struct xt_sched_context *sched,
					 enum xt_mark_kind kind, uint64_t from, uint64_t to);

/* These two give the interval that covers the cycle before @time, which must not be 0. */
struct xt_sched_interval xt_lane_look_back(const struct xt_lane *lane, uint64_t time);

/* Its tid is 0 if no thread is known to have had the vCPU. */
struct xt_thread_turn xt_sched_look_back(const struct xt_sched_context *sched, uint64_t time);
