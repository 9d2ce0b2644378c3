/* The causes to which a vCPU's time is charged. docs/why.md has the rule for each. */
#pragma once

#include <assert.h>

#include "dom0/analysis/reports/reports.h"

enum xt_cause {
	XT_OWN_WORK,
	XT_IN_XEN,
	XT_HOST_FULL,
	XT_PINNED,
	XT_SLOW_WAKING,
	XT_CAPPED,
	XT_PAUSED,
	XT_DEVICE_MODEL,
	XT_BACKEND_STARVED,
	XT_LOCK_HOLDER,
	XT_DISK,
	XT_NETWORK,
	XT_ASLEEP,
	XT_ABSENT, /* its domain did not exist, was being built or torn down, or had it unplugged */
	XT_NOT_KNOWN_WHY,
	XT_CAUSES,
};

enum {
	/* A guest that cannot run for so long is noticed by its users, whatever its averages. */
	XT_STALL_MS = 100,
};

static inline const char *xt_cause_word(enum xt_cause cause)
{
	static const char *const words[XT_CAUSES] = {
		"own-work", "in-xen",  "host-full",    "pinned",	  "slow-waking",
		"capped",   "paused",  "device-model", "backend-starved", "lock-holder",
		"disk",	    "network", "asleep",       "absent",	  "unknown",
	};

	assert(cause < XT_CAUSES);
	return words[cause];
}

static inline bool xt_cause_is_device(enum xt_cause cause)
{
	return cause == XT_DISK || cause == XT_NETWORK;
}

static inline bool xt_is_stall(const struct xtp_trace *trace, uint64_t ticks)
{
	return ticks >= xt_ticks_of_us(trace, 1000 * XT_STALL_MS);
}

/* An interval in which a vCPU wanted to run, and could not. */
struct xt_stall {
	uint64_t from;
	uint64_t to;
	struct xtp_who who;
	enum xt_cause cause;
	bool is_open; /* it may have lasted longer */
};

static inline uint64_t xt_stall_ticks(const struct xt_stall *stall)
{
	return stall->to - stall->from;
}

/*
 * Keep the @max_count longest in @list, the longest first, and return how many there now are. A
 * pause stops all of a domain's vCPUs, so stalls of one domain and cause that overlap count once.
 */
size_t xt_stalls_offer(struct xt_stall *list, size_t count, size_t max_count,
		       const struct xt_stall *stall);

/* A table "stalls", which text leaves out. */
struct xtp_table *xt_stalls_add_table(struct xtp_run *run);
void xt_stalls_add_row(struct xtp_run *run, struct xtp_table *table, const struct xt_stall *stall,
		       const char *cause);
