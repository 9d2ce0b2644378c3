/*
 * Stretches: the time that the chosen vCPUs of all hosts spent in one state after another
 *
 * They are the trackers' intervals, with empty ones dropped and neighbours of one state joined.
 * Those of a vCPU come in order, each some time after it has ended. The filters choose vCPUs as
 * they do for the runstate report, and the idle domain has no stretches.
 */
#pragma once

#include "dom0/analysis/sieve.h"
#include "dom0/export/numbering.h"

struct xt_stretch {
	uint16_t host;
	struct xt_vcpu_id who;
	enum xt_runstate state;
	uint64_t from_time;
	uint64_t to_time;
};

/* Fill in the first three, and zero the rest. */
struct xt_stretches {
	struct xt_sieve *sieve;
	void (*deliver)(void *context, const struct xt_stretch *stretch);
	void *context;

	struct xt_stretch_host *hosts;
	struct xt_numbering matched; /* those that ran at a matching event, if the filters ask */
	bool lacked_memory;
};

/* It may replay the trace, to choose vCPUs. Release it whatever this returns. */
int xt_stretches_prepare(struct xt_stretches *stretches, struct xt_error *err);
void xt_stretches_release(struct xt_stretches *stretches);

/* An xt_event_handler, for every event of a replay. */
void xt_stretches_follow(void *context, const struct xt_event *event);

/* Deliver the last ones. What could not be known goes to the trace's notes. */
int xt_stretches_finish(struct xt_stretches *stretches, struct xt_error *err);

/* All of those in one, for a caller that wants nothing else of the replay. */
int xt_stretches_replay(struct xt_stretches *stretches, const bool *has_had_enough,
			struct xt_error *err);

bool xt_stretches_has_vcpu(struct xt_stretches *stretches, uint16_t host, struct xt_vcpu_id who,
			   uint64_t time);

/* What a host's counter said at @time. */
uint64_t xt_find_tsc_at(const struct xt_clock_map *clock, uint64_t time);

/* The domain that had @id at @time, or NULL. */
const struct xt_known_domain *xt_find_domain_at(const struct xt_traced_host *host, uint16_t id,
						uint64_t time);

const char *xt_stretch_borrow_state(const struct xt_stretch *stretch);
