/*
 * Who runs on a CPU
 *
 * A record does not name the vCPU that was running, but some of the scheduler's records say who
 * had the CPU before them, at them, or after them. Under core scheduling one CPU logs these for
 * its siblings too, and they then say nothing about any one CPU.
 */
#pragma once

#include "formats/xentrace/record.h"

#define XT_NOBODY ((struct xt_vcpu_id){ XT_DOMAIN_UNKNOWN, 0 })

/* Each is XT_NOBODY if the record does not say. */
struct xt_context_switch {
	struct xt_vcpu_id before;
	struct xt_vcpu_id at;
	struct xt_vcpu_id after;
};

static inline bool xt_is_somebody(struct xt_vcpu_id who)
{
	return who.domain <= XT_DOMAIN_IDLE;
}

static inline bool xt_is_same_vcpu(struct xt_vcpu_id a, struct xt_vcpu_id b)
{
	return a.domain == b.domain && a.vcpu == b.vcpu;
}

/* Returns false for a record that says nothing of it. LOST records are not context switches. */
bool xt_context_switch_decode(const uint32_t *record, struct xt_context_switch *context_switch);
