/* The runstate report: how long each vCPU ran, waited and slept. */
#pragma once

#include "dom0/analysis/sieve.h"

/* The times of a vCPU add up to the trace's length, and a domain's to that for each vCPU. */
struct xt_runstate_row {
	uint16_t host;
	struct xt_vcpu_id who;		      /* for a domain, who.vcpu is how many it has */
	const struct xt_known_domain *domain; /* or NULL */
	uint64_t cycles[XT_RUNSTATE_COUNT];
	uint64_t ns[XT_RUNSTATE_COUNT]; /* 0 if the clock rate is unknown */
};

/* Each list is in the order of hosts and ids, and leaves out the idle domain. */
struct xt_runstate_report {
	struct xt_runstate_row *vcpus;
	size_t vcpu_count;
	struct xt_runstate_row *domains;
	size_t domain_count;
};

/*
 * The filters choose vCPUs: by who they are or, if they look at more, those that ran at a matching
 * event. What the report could not know goes to the trace's notes. Release it whatever this
 * returns.
 */
int xt_runstate_analyse(struct xt_sieve *sieve, struct xt_runstate_report *report,
			struct xt_error *err);
void xt_runstate_release(struct xt_runstate_report *report);
