/* Domains, as the hypervisor knows them. Their names are in xenstore.h. */
#pragma once

#include "dom0/xen/xen.h"
#include "formats/base/cpuset.h"
#include "formats/xentrace/record.h"

struct xt_domain {
	uint32_t id;
	char uuid[37];
	bool is_hvm; /* or PVH */
	bool is_dying;
	bool is_paused;
	const char *shutdown; /* "poweroff", "crash" and so on; NULL while it lives */

	uint32_t vcpus;
	uint32_t pool;
};

struct xt_scheduling {
	const char *scheduler; /* of the domain's pool, or NULL */
	bool has_weight;
	uint32_t weight;
	uint32_t cap_percent; /* 0 for none */
	/* Of its first vCPU, under RTDS; else 0. */
	uint32_t budget_us;
	uint32_t period_us;
	struct xt_cpuset pool_cpus; /* empty if they are not known */
};

/* Each is one CPU list if every vCPU has the same, and otherwise one for each, between spaces. */
struct xt_affinity {
	struct xt_buffer hard;
	struct xt_buffer soft;
};

static inline void xt_affinity_release(struct xt_affinity *affinity)
{
	xt_buffer_release(&affinity->hard);
	xt_buffer_release(&affinity->soft);
}

/* False on a release whose layout of a domain's facts we have not checked. */
bool xt_domains_are_readable(const struct xt_xen *xen);

/* The first domain whose id is at least @from. Returns 0, -ENOENT, -ENOTSUP or another errno. */
int xt_domain_find(struct xt_xen *xen, uint32_t from, struct xt_domain *domain);

/*
 * These two need domctls, and leave out what they cannot read on a release that is not checked.
 * @out starts empty, and the caller releases it whatever the result.
 */
struct xt_scheduling xt_domain_read_scheduling(struct xt_xen *xen, const struct xt_domain *domain);
bool xt_domain_read_affinity(struct xt_xen *xen, const struct xt_domain *domain,
			     struct xt_affinity *out);

/* It needs a domctl too. Xen reports a waiting vCPU like a capped one, so both are unknown. */
enum xt_runstate xt_domain_read_runstate(struct xt_xen *xen, struct xt_vcpu_id who, uint16_t *cpu);

/* Whether a vCPU is unplugged, or its domain has shut down or is gone. */
bool xt_domain_is_vcpu_down(struct xt_xen *xen, struct xt_vcpu_id who);

/*
 * Append what remains of a guest's output in its console page, which is at @frame. Returns how many
 * bytes the guest claims to have written in all, or 0.
 */
uint32_t xt_domain_read_console(struct xt_xen *xen, uint32_t id, uint64_t frame,
				struct xt_buffer *out);
