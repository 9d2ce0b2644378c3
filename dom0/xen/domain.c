#include "dom0/xen/domain.h"

#include <string.h>
#include <sys/mman.h>
#include <xenforeignmemory.h>

#include "dom0/xen/sysctl.h"
#include "formats/base/cpuset.h"

/* It needs the types that xenctrl.h brings. */
#include <xen/io/console.h>

enum {
	/* Up to this version, a domain's facts begin alike and differ only after the pool. */
	NEWEST_CHECKED_SYSCTL_VERSION = 0x15,
};

bool xt_domains_are_readable(const struct xt_xen *xen)
{
	return xen->sysctl_version <= NEWEST_CHECKED_SYSCTL_VERSION ||
	       xen->sysctl_version == XEN_SYSCTL_INTERFACE_VERSION;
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

static void read_pool(struct xt_xen *xen, uint32_t pool, struct xt_scheduling *scheduling)
{
	struct xen_sysctl request = { .cmd = XEN_SYSCTL_cpupool_op };
	struct xen_sysctl_cpupool_op *info = &request.u.cpupool_op;
	uint8_t *bits = xt_sysctl_alloc(xen, sizeof(scheduling->pool_cpus.bits));

	if (!bits)
		return;
	info->op = XEN_SYSCTL_CPUPOOL_OP_INFO;
	info->cpupool_id = pool;
	set_xen_guest_handle_raw(info->cpumap.bitmap, bits);
	info->cpumap.nr_bits = xen->host.cpu_count;
	if (xt_sysctl(xen, &request) == 0 && info->cpupool_id == pool) {
		scheduling->scheduler = xt_scheduler_name(info->sched_id);
		memcpy(scheduling->pool_cpus.bits, bits, (xen->host.cpu_count + 7) / 8);
	}
	xt_sysctl_free(xen, bits);
}

struct xt_scheduling xt_domain_read_scheduling(struct xt_xen *xen, const struct xt_domain *domain)
{
	struct xt_scheduling found = { 0 };
	struct xen_domctl_sched_credit credit;
	struct xen_domctl_sched_credit2 credit2;
	struct xen_domctl_schedparam_vcpu first = { .vcpuid = 0 };

	read_pool(xen, domain->pool, &found);

	const char *scheduler = found.scheduler ?: "";
	if (strcmp(scheduler, "credit2") == 0 &&
	    xc_sched_credit2_domain_get(xen->control, domain->id, &credit2) == 0) {
		found.has_weight = true;
		found.weight = credit2.weight;
		found.cap_percent = credit2.cap;
	} else if (strcmp(scheduler, "credit") == 0 &&
		   xc_sched_credit_domain_get(xen->control, domain->id, &credit) == 0) {
		found.has_weight = true;
		found.weight = credit.weight;
		found.cap_percent = credit.cap;
	} else if (strcmp(scheduler, "rtds") == 0 &&
		   xc_sched_rtds_vcpu_get(xen->control, domain->id, &first, 1) == 0) {
		found.budget_us = first.u.rtds.budget;
		found.period_us = first.u.rtds.period;
	}
	return found;
}

static bool read_vcpu_affinity(struct xt_xen *xen, uint32_t id, uint32_t vcpu,
			       struct xt_cpuset *cpus)
{
	struct xt_cpuset hard = { 0 };
	struct xt_cpuset soft = { 0 };

	if (xc_vcpu_getaffinity(xen->control, id, (int)vcpu, hard.bits, soft.bits,
				XEN_VCPUAFFINITY_HARD))
		return false;

	/* "Any CPU" comes back with the spare bits of the last byte set. */
	*cpus = (struct xt_cpuset){ 0 };
	for (uint32_t cpu = 0; cpu < xen->host.cpu_count; cpu++) {
		if (xt_cpuset_has(&hard, cpu))
			xt_cpuset_add(cpus, cpu);
	}
	return true;
}

bool xt_domain_read_affinity(struct xt_xen *xen, const struct xt_domain *domain,
			     struct xt_buffer *out)
{
	struct xt_cpuset first;
	struct xt_cpuset cpus;
	bool all_alike = true;

	if (!domain->vcpus || !read_vcpu_affinity(xen, domain->id, 0, &first))
		return false;
	xt_cpuset_format_list(&first, out);

	size_t end_of_first = out->len;
	for (uint32_t vcpu = 1; vcpu < domain->vcpus; vcpu++) {
		if (!read_vcpu_affinity(xen, domain->id, vcpu, &cpus))
			return false;
		all_alike &= memcmp(&first, &cpus, sizeof(cpus)) == 0;
		xt_buffer_printf(out, " ");
		xt_cpuset_format_list(&cpus, out);
	}
	if (all_alike)
		out->len = end_of_first;
	return true;
}

enum xt_runstate xt_domain_read_runstate(struct xt_xen *xen, struct xt_vcpu_id who, uint16_t *cpu)
{
	struct xt_domain domain;
	xc_vcpuinfo_t info;

	if (xc_vcpu_getinfo(xen->control, who.domain, who.vcpu, &info))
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
	xc_vcpuinfo_t info;
	int result = xt_domain_find(xen, who.domain, &domain);

	if (result == -ENOENT ||
	    (result == 0 && (domain.id != who.domain || domain.is_dying || domain.shutdown)))
		return true;
	return xc_vcpu_getinfo(xen->control, who.domain, who.vcpu, &info) == 0 && !info.online;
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
