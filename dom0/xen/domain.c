#include "dom0/xen/domain.h"

#include <string.h>
#include <sys/mman.h>
#include <xenforeignmemory.h>

#include "dom0/xen/domctl.h"
#include "formats/base/cpuset.h"

/* It needs the types that xenctrl.h brings. */
#include <xen/io/console.h>

enum {
	/* Xen 4.22's. Up to it, a domain's facts begin alike and differ only after the pool. */
	NEWEST_CHECKED_SYSCTL_VERSION = 0x16,
};

bool xt_domains_are_readable(const struct xt_xen *xen)
{
	return xen->sysctl_version == XEN_SYSCTL_INTERFACE_VERSION ||
	       (xen->sysctl_version <= NEWEST_CHECKED_SYSCTL_VERSION &&
		XEN_SYSCTL_INTERFACE_VERSION <= NEWEST_CHECKED_SYSCTL_VERSION);
}

static void format_uuid(const uint8_t *bytes, char *text)
{
	for (int i = 0; i < 16; i++) {
		if (i == 4 || i == 6 || i == 8 || i == 10)
			*text++ = '-';
		text += snprintf(text, 3, "%02x", bytes[i]);
	}
}

static void convert(const xen_domctl_getdomaininfo_t *info, struct xt_domain *domain)
{
	static const char *const reasons[] = {
		[SHUTDOWN_poweroff] = "poweroff", [SHUTDOWN_reboot] = "reboot",
		[SHUTDOWN_suspend] = "suspend",	  [SHUTDOWN_crash] = "crash",
		[SHUTDOWN_watchdog] = "watchdog", [SHUTDOWN_soft_reset] = "soft-reset",
	};
	uint32_t reason = info->flags >> XEN_DOMINF_shutdownshift & XEN_DOMINF_shutdownmask;

	*domain = (struct xt_domain){
		.id = info->domain,
		.is_hvm = info->flags & XEN_DOMINF_hvm_guest,
		.is_dying = info->flags & XEN_DOMINF_dying,
		.is_paused = info->flags & XEN_DOMINF_paused,
		/* While a domain has no vCPU the highest id is ~0, which makes this 0. */
		.vcpus = info->max_vcpu_id + 1,
		.pool = info->cpupool,
	};
	format_uuid(info->handle, domain->uuid);
	if (info->flags & XEN_DOMINF_shutdown)
		domain->shutdown = reason < XT_COUNT(reasons) ? reasons[reason] : "other";
}

int xt_domain_find(struct xt_xen *xen, uint32_t from, struct xt_domain *domain)
{
	struct xen_sysctl request = { .cmd = XEN_SYSCTL_getdomaininfolist };
	struct xen_sysctl_getdomaininfolist *list = &request.u.getdomaininfolist;

	if (!xt_domains_are_readable(xen))
		return -ENOTSUP;
	if (from >= DOMID_FIRST_RESERVED)
		return -ENOENT;

	/* One at a time and with room to spare, because the structure's size varies. */
	xen_domctl_getdomaininfo_t *info = xt_sysctl_alloc(xen, 8 * sizeof(*info));
	if (!info)
		return -ENOMEM;
	list->first_domain = from;
	list->max_domains = 1;
	set_xen_guest_handle_raw(list->buffer, info);

	int result = xt_sysctl(xen, &request) ? xt_negative(-errno) : 0;
	if (result == 0 && list->num_domains == 0)
		result = -ENOENT;
	if (result == 0)
		convert(info, domain);
	xt_sysctl_free(xen, info);
	return result;
}

/* Returns the id of the pool's scheduler, or 0. */
static uint32_t read_pool(struct xt_xen *xen, uint32_t pool, struct xt_cpuset *cpus)
{
	struct xen_sysctl request = { .cmd = XEN_SYSCTL_cpupool_op };
	struct xen_sysctl_cpupool_op *info = &request.u.cpupool_op;
	struct xt_cpuset *shared = xt_sysctl_alloc(xen, sizeof(*shared));

	if (!shared)
		return 0;
	info->op = XEN_SYSCTL_CPUPOOL_OP_INFO;
	info->cpupool_id = pool;
	set_xen_guest_handle_raw(info->cpumap.bitmap, shared->bits);
	info->cpumap.nr_bits = xen->host.cpu_count;

	bool is_found = xt_sysctl(xen, &request) == 0 && info->cpupool_id == pool;
	if (is_found)
		*cpus = *shared;
	xt_sysctl_free(xen, shared);
	return is_found ? info->sched_id : 0;
}

static void read_weight(struct xt_xen *xen, uint32_t id, uint32_t scheduler,
			struct xt_scheduling *found)
{
	struct xen_domctl request = {
		.cmd = XEN_DOMCTL_scheduler_op,
		.domain = id,
		.u.scheduler_op = { .sched_id = scheduler, .cmd = XEN_DOMCTL_SCHEDOP_getinfo },
	};
	const struct xen_domctl_scheduler_op *info = &request.u.scheduler_op;
	bool is_credit = scheduler == XEN_SCHEDULER_CREDIT;

	if (xt_domctl(xen, &request))
		return;
	found->has_weight = true;
	found->weight = is_credit ? info->u.credit.weight : info->u.credit2.weight;
	found->cap_percent = is_credit ? info->u.credit.cap : info->u.credit2.cap;
}

static void read_budget(struct xt_xen *xen, uint32_t id, struct xt_scheduling *found)
{
	struct xen_domctl request = {
		.cmd = XEN_DOMCTL_scheduler_op,
		.domain = id,
		.u.scheduler_op = { .sched_id = XEN_SCHEDULER_RTDS,
				    .cmd = XEN_DOMCTL_SCHEDOP_getvcpuinfo,
				    .u.v.nr_vcpus = 1 },
	};
	struct xen_domctl_schedparam_vcpu *first = xt_sysctl_alloc(xen, sizeof(*first));

	if (!first)
		return;
	set_xen_guest_handle_raw(request.u.scheduler_op.u.v.vcpus, first);
	if (xt_domctl(xen, &request) == 0) {
		found->budget_us = first->u.rtds.budget;
		found->period_us = first->u.rtds.period;
	}
	xt_sysctl_free(xen, first);
}

struct xt_scheduling xt_domain_read_scheduling(struct xt_xen *xen, const struct xt_domain *domain)
{
	struct xt_scheduling found = { 0 };
	uint32_t scheduler = read_pool(xen, domain->pool, &found.pool_cpus);

	found.scheduler = xt_scheduler_name(scheduler);
	if (scheduler == XEN_SCHEDULER_CREDIT || scheduler == XEN_SCHEDULER_CREDIT2)
		read_weight(xen, domain->id, scheduler, &found);
	else if (scheduler == XEN_SCHEDULER_RTDS)
		read_budget(xen, domain->id, &found);
	return found;
}

struct vcpu_affinity {
	struct xt_cpuset hard;
	struct xt_cpuset soft;
};

static bool read_vcpu_affinity(struct xt_xen *xen, uint32_t id, uint32_t vcpu,
			       struct vcpu_affinity *found)
{
	struct xen_domctl request = { .cmd = XEN_DOMCTL_getvcpuaffinity, .domain = id };
	struct xen_domctl_vcpuaffinity *maps = &request.u.vcpuaffinity;
	struct vcpu_affinity *shared = xt_sysctl_alloc(xen, sizeof(*shared));

	if (!shared)
		return false;
	maps->vcpu = vcpu;
	maps->flags = XEN_VCPUAFFINITY_HARD | XEN_VCPUAFFINITY_SOFT;
	set_xen_guest_handle_raw(maps->cpumap_hard.bitmap, shared->hard.bits);
	set_xen_guest_handle_raw(maps->cpumap_soft.bitmap, shared->soft.bits);
	maps->cpumap_hard.nr_bits = maps->cpumap_soft.nr_bits = xen->host.cpu_count;

	bool is_read = xt_domctl(xen, &request) == 0;
	*found = *shared;
	xt_sysctl_free(xen, shared);

	/* "Any CPU" may come back with the spare bits of the last byte set. */
	const struct xt_cpuset all = xt_cpuset_first(xen->host.cpu_count);
	xt_cpuset_intersect(&found->hard, &all);
	xt_cpuset_intersect(&found->soft, &all);
	return is_read;
}

/* The CPU lists of a domain's vCPUs, as they are added to @text. */
struct cpu_lists {
	struct xt_buffer *text;
	struct xt_cpuset first;
	size_t end_of_first;
	bool differ;
};

static void add_cpu_list(struct cpu_lists *lists, uint32_t vcpu, const struct xt_cpuset *cpus)
{
	if (vcpu)
		xt_buffer_printf(lists->text, " ");
	xt_cpuset_format_list(cpus, lists->text);
	if (vcpu == 0) {
		lists->first = *cpus;
		lists->end_of_first = lists->text->len;
	}
	lists->differ |= memcmp(&lists->first, cpus, sizeof(*cpus)) != 0;
}

bool xt_domain_read_affinity(struct xt_xen *xen, const struct xt_domain *domain,
			     struct xt_affinity *out)
{
	struct cpu_lists hard = { .text = &out->hard };
	struct cpu_lists soft = { .text = &out->soft };

	for (uint32_t vcpu = 0; vcpu < domain->vcpus; vcpu++) {
		struct vcpu_affinity found;

		if (!read_vcpu_affinity(xen, domain->id, vcpu, &found))
			return false;
		add_cpu_list(&hard, vcpu, &found.hard);
		add_cpu_list(&soft, vcpu, &found.soft);
	}
	if (!hard.differ)
		out->hard.len = hard.end_of_first;
	if (!soft.differ)
		out->soft.len = soft.end_of_first;
	return domain->vcpus > 0;
}

static bool read_vcpu(struct xt_xen *xen, struct xt_vcpu_id who,
		      struct xen_domctl_getvcpuinfo *info)
{
	struct xen_domctl request = {
		.cmd = XEN_DOMCTL_getvcpuinfo,
		.domain = who.domain,
		.u.getvcpuinfo.vcpu = who.vcpu,
	};
	bool is_read = xt_domctl(xen, &request) == 0;

	*info = request.u.getvcpuinfo;
	return is_read;
}

enum xt_runstate xt_domain_read_runstate(struct xt_xen *xen, struct xt_vcpu_id who, uint16_t *cpu)
{
	struct xt_domain domain;
	struct xen_domctl_getvcpuinfo info;

	if (!read_vcpu(xen, who, &info))
		return XT_RUNSTATE_UNKNOWN;
	*cpu = info.cpu;
	if (info.running)
		return XT_RUNNING;
	if (!info.online)
		return XT_OFFLINE;
	if (info.blocked)
		return XT_BLOCKED;
	if (xt_domain_find(xen, who.domain, &domain) == 0 && domain.id == who.domain &&
	    (domain.is_paused || domain.shutdown))
		return XT_OFFLINE;
	return XT_RUNSTATE_UNKNOWN;
}

bool xt_domain_is_vcpu_down(struct xt_xen *xen, struct xt_vcpu_id who)
{
	struct xt_domain domain;
	struct xen_domctl_getvcpuinfo info;
	int result = xt_domain_find(xen, who.domain, &domain);

	if (result == -ENOENT ||
	    (result == 0 && (domain.id != who.domain || domain.is_dying || domain.shutdown)))
		return true;
	return read_vcpu(xen, who, &info) && !info.online;
}

uint32_t xt_domain_read_console(struct xt_xen *xen, uint32_t id, uint64_t frame,
				struct xt_buffer *out)
{
	xenforeignmemory_handle *memory = xc_interface_fmem_handle(xen->control);
	xen_pfn_t frames[] = { frame };
	struct xencons_interface page;

	void *shared = xenforeignmemory_map(memory, id, PROT_READ, 1, frames, NULL);
	if (!shared)
		return 0;
	memcpy(&page, shared, sizeof(page));
	xenforeignmemory_unmap(memory, shared, 1);

	/* The guest chose the index, but any value of it stays inside the copy. */
	for (uint32_t at = page.out_prod - xt_min(page.out_prod, sizeof(page.out));
	     at != page.out_prod; at++)
		xt_buffer_add(out, &page.out[at % sizeof(page.out)], 1);
	return page.out_prod;
}
