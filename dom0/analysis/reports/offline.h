/*
 * Why a vCPU was offline
 *
 * Xen has one state for a cap, a pause, a wait for a device model, a move between CPUs and a vCPU
 * that is down. What came before the stay, and who ended it, tell them apart:
 *
 * - credit2 puts a capped vCPU straight back on a CPU, with no wake-up. credit wakes it from a
 *   timer, under whoever happens to run.
 * - A wait for a device model begins inside an exit for I/O, and dom0 or a stub domain ends it.
 * - dom0 ends a pause too, but a pause stops all the vCPUs, and may find them in any state.
 */
#pragma once

#include "dom0/analysis/reports/causes.h"

/* What is known of a domain. */
struct xt_domain_clues {
	bool has_device_model; /* it is an HVM guest */
	bool lacks_device_model;
	bool is_credit2;
	uint32_t cap_percent;
	uint32_t vcpus;
	/* When its last vCPU stopped for good, if the capture says that it did; else UINT64_MAX. */
	uint64_t shutdown_time;
	/* When it last ran, and the last interval before that in which no vCPU of it ran. */
	uint64_t ran_until;
	uint64_t quiet_from;
	uint64_t quiet_to;
};

enum xt_last_exit {
	XT_EXIT_NOT_KNOWN,
	XT_EXIT_FOR_IO,
	XT_EXIT_FOR_OTHER,
};

/* What is known of one stay. Zeroed, it says that nothing is. */
struct xt_stay_clues {
	enum xt_last_exit exit;
	bool was_put_to_sleep; /* sched.sleep says so, as for a pause or credit's cap */
	bool woke_its_waker;   /* the vCPU had just woken the domain that ends the stay */
	bool ends_where_it_ran;
	bool stopped_with_all; /* others of its domain went offline with it, and none ran meanwhile
				*/
};

struct xt_domain_clues xt_domain_clues_read(struct xtp_run *run, struct xtp_who who);

/* Call this for each of its running stays. */
static inline void xt_domain_clues_follow(struct xt_domain_clues *domain,
					  const struct xtp_trace *trace,
					  const struct xtp_stay *stay)
{
	if (stay->from > domain->ran_until + xt_ticks_of_us(trace, 1000 * XT_STALL_MS / 2)) {
		domain->quiet_from = domain->ran_until;
		domain->quiet_to = stay->from;
	}
	domain->ran_until = xt_larger(domain->ran_until, stay->to);
}

/* A move between CPUs is XT_IN_XEN. */
enum xt_cause xt_offline_cause(const struct xtp_trace *trace, const struct xtp_stay *stay,
			       const struct xt_domain_clues *domain,
			       const struct xt_stay_clues *clues);
