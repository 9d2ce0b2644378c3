/* A walk: going back from a receive to the start of its send, and charging each moment once. */
#pragma once

#include "dom0/analysis/flows/path.h"
#include "dom0/analysis/flows/path_context.h"

struct xt_walk {
	const struct xt_link *link;
	const struct xt_sched_context *sched;
	uint32_t khz;
	struct xt_message_path *path; /* until the end, its parts are in the opposite order */
	uint64_t now;		      /* all after it has been charged */
	bool oom;
};

/* What a moment is charged as, unless its vCPU waits or is offline. */
struct xt_charge {
	enum xt_part_kind kind;
	enum xt_side side;
	bool is_estimated;
};

/* Charge the time back to @to, which may be later if clocks disagree. @holder may be NULL. */
void xt_walk_step(struct xt_walk *walk, uint64_t to, struct xt_charge charge,
		  const struct xt_cpu_holder *holder);

/* Go back to @to, if that is earlier, along one vCPU. */
void xt_walk_follow(struct xt_walk *walk, const struct xt_lane *lane, uint64_t to,
		    struct xt_charge charge);

/* The time for which a vCPU had a piece of work before it did it. */
struct xt_run_up {
	uint64_t from;	  /* before this it cannot have had the work, as far as is known */
	uint64_t absent;  /* when its first wait since then began; or else the end */
	bool was_woken;	  /* at @from */
	uint64_t timeout; /* for how much longer it could have run */
};

/* How long a kernel may run with work in hand before it does it. */
uint64_t xt_walk_timeout(const struct xt_walk *walk);

/*
 * It reaches back from @time to a sleep, or to @floor, or until it has run for @timeout. The time
 * in which it caught up after an absence does not count.
 */
struct xt_run_up xt_lane_find_run_up(const struct xt_lane *lane, uint64_t time, uint64_t floor,
				     uint64_t timeout);

/* Go back to @to. The waits in the vCPU's run-up count; earlier ones held up something else. */
void xt_walk_approach(struct xt_walk *walk, const struct xt_lane *lane, uint64_t to,
		      struct xt_charge charge);

/* From the message's arrival in the socket, or else some time after, back to the sender's call. */
void xt_walk_transit(struct xt_walk *walk, bool knows_arrival);
