/*
 * A message's path: its latency, cut into parts
 *
 *   sender's call │ held │ dom0's backend │ receiver's kernel │ asleep │ scheduling │ busy │ return
 *   ▲ call begins                                     arrives ▲  woken ▲    resumed ▲ call ▲      ▲
 *
 * Each moment is charged to the one vCPU that then had the message. While Xen did not run that
 * vCPU, the moment is a wait for a CPU, or offline, instead. docs/explain.md has the rules.
 */
#pragma once

#include "dom0/analysis/flows/link_table.h"

enum xt_part_kind {
	XT_PART_CALL,
	XT_PART_HELD, /* by the sender's kernel, after the call */
	XT_PART_BACKEND,
	XT_PART_NETWORK, /* between hosts, with the difference of their clocks */
	XT_PART_KERNEL,
	XT_PART_ASLEEP,
	XT_PART_SCHEDULING,
	XT_PART_BUSY,
	XT_PART_RETURN,
	XT_PART_CPU_WAIT,
	XT_PART_OFFLINE,
	XT_PART_DEVICE_MODEL,
	XT_PART_PAUSED, /* offline, and a record says why */
	XT_PART_UNACCOUNTED,
	XT_PART_KINDS,
};

enum xt_side {
	XT_SIDE_NONE,
	XT_SIDE_SENDER,
	XT_SIDE_BACKEND,
	XT_SIDE_RECEIVER,
	XT_SIDES,
};

/* The domain that held the CPU, or had paused the vCPU; or the thread that had the vCPU. */
struct xt_cpu_holder {
	uint32_t id;
	char comm[XT_SOCK_EVENT_COMM_BYTES];
	uint64_t cycles;
};

struct xt_part {
	enum xt_part_kind kind;
	enum xt_side side;
	/* It may be in pieces, with others between them. */
	uint64_t first_time;
	uint64_t last_time;
	int64_t cycles;		       /* only clocks that disagree make it negative */
	bool is_estimated;	       /* nothing but runstates says where the message then was */
	struct xt_cpu_holder *holders; /* those that are known, the longest first */
	size_t holder_count;
};

/* Start it zeroed. */
struct xt_message_path {
	struct xt_part parts[XT_PART_KINDS * XT_SIDES]; /* in the order in which they begin */
	size_t part_count;

	/* What could not be known. */
	uint64_t unseen_cycles; /* for which Xen's state of the vCPU is not, so a wait may hide */
	bool spans_loss;	/* of Xen's records */
	bool is_past_limit;
	bool lacks_arrival;
	bool lacks_waking; /* the call was waiting, but not when its thread ran again */
	bool lacks_threads;
};

/* The parts add up to xt_link_latency(). Release @path whatever this returns. */
int xt_path_trace(const struct xt_trace *trace, const struct xt_schema_registry *schemas,
		  const struct xt_link *link, struct xt_message_path *path, struct xt_error *err);
void xt_path_release(struct xt_message_path *path);

/* The largest but for @other, which may be NULL. NULL if there is none. */
const struct xt_part *xt_path_find_largest(const struct xt_message_path *path,
					   const struct xt_part *other);

/* A stay is a time in which @whose thread had the work. It is walked as a message to itself. */
struct xt_message xt_stay_as_message(const struct xt_sock_event *whose, uint64_t from, uint64_t to);

/* Its parts are the sender's, and "asleep" and "busy" are said of the vCPU. */
int xt_stay_trace(const struct xt_cursor *cursor, const struct xt_link *stay,
		  struct xt_message_path *path, struct xt_error *err);

/*
 * A message's lead-up: from its thread's receive to the start of the send that came next
 *
 * A server that dawdles over a request sends a reply that is late, and yet travels quickly. That
 * time is in no message's latency, so it is shown beside the reply's.
 *
 * Start it zeroed, and release its path.
 */
struct xt_lead_up {
	struct xt_sock_event receive; /* it does not exist unless it was the thread's last call */
	uint64_t cycles;
	struct xt_message_path path; /* of that stay */
};

int xt_lead_up_trace(struct xt_link_table *links, const struct xt_sock_event *send,
		     struct xt_lead_up *lead_up, struct xt_error *err);
