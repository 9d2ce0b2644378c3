#include "dom0/analysis/reports/why/load.h"

#include <stdlib.h>

#include "dom0/analysis/reports/cached_map.h"

enum {
	/* Each switch to idle visits a CPU's sets. Any further set counts that CPU as busy. */
	MAX_SETS_OF_CPU = 32,
};

struct xt_load_cpu {
	bool runs_idle;
	bool is_idle; /* and so do its siblings */
	uint32_t set_count;
	struct xt_allowed *sets[MAX_SETS_OF_CPU];
};

bool xt_load_begin(struct xt_load *load, struct xtp_run *run, uint16_t host)
{
	const struct xtp_host *told = run->trace->hosts[host];
	size_t ids = told->cpu_count ? told->cpus[told->cpu_count - 1] + told->siblings : 1;

	load->host = host;
	load->since = run->trace->from;
	load->cpus = run->api->allocate(run, ids * sizeof(*load->cpus));
	load->sets = run->api->new_map(run, sizeof(struct xt_allowed), XT_REPORT_MAX_VCPUS);
	return load->cpus && load->sets;
}

/* Keep only the CPUs that are in @list, such as "0-3,8", which ends at a space. */
static void keep_listed(uint8_t *cpus, const char *list)
{
	uint8_t listed[XT_HOST_CPUS / 8] = { 0 };

	for (char *end = NULL; *list >= '0' && *list <= '9'; list = end + (*end == ',')) {
		unsigned long first = strtoul(list, &end, 10);
		unsigned long last = *end == '-' ? strtoul(end + 1, &end, 10) : first;

		for (unsigned long cpu = first; cpu <= last && cpu < XT_HOST_CPUS; cpu++)
			listed[cpu / 8] |= 1U << cpu % 8;
	}
	for (size_t i = 0; i < sizeof(listed); i++)
		cpus[i] &= listed[i];
}

const char *xt_find_own_affinity(const char *affinity, uint16_t vcpu)
{
	if (!affinity || !strchr(affinity, ' '))
		return affinity;
	for (; affinity && vcpu; vcpu--) {
		affinity = strchr(affinity, ' ');
		affinity = affinity ? affinity + 1 : NULL;
	}
	return affinity;
}

static uint32_t count_cpus(const uint8_t *cpus)
{
	uint32_t count = 0;

	for (size_t i = 0; i < XT_HOST_CPUS / 8; i++)
		count += __builtin_popcount(cpus[i]);
	return count;
}

static struct xt_allowed read_allowed(struct xtp_run *run, struct xtp_who who, bool trusts_affinity)
{
	const struct xtp_host *host = run->trace->hosts[who.host];
	const char *pool = run->api->describe(run, who, "pool_cpus");
	const char *affinity =
		xt_find_own_affinity(run->api->describe(run, who, "affinity"), who.vcpu);
	struct xt_allowed allowed = { 0 };

	for (size_t i = 0; i < host->cpu_count; i++)
		allowed.cpus[host->cpus[i] / 8] |= 1U << host->cpus[i] % 8;
	if (pool)
		keep_listed(allowed.cpus, pool);

	uint32_t in_pool = count_cpus(allowed.cpus);
	if (affinity && trusts_affinity)
		keep_listed(allowed.cpus, affinity);
	allowed.count = count_cpus(allowed.cpus);
	if (!trusts_affinity)
		return allowed;
	if (allowed.count < in_pool)
		allowed.confinement = XT_CONFINED_BY_AFFINITY;
	else if (in_pool < host->cpu_count)
		allowed.confinement = XT_CONFINED_BY_POOL;
	else if (pool && affinity)
		allowed.confinement = XT_UNCONFINED;
	return allowed;
}

bool xt_has_soft_affinity(struct xtp_run *run, struct xtp_who who)
{
	const char *soft =
		xt_find_own_affinity(run->api->describe(run, who, "soft_affinity"), who.vcpu);
	if (!soft)
		return false;

	struct xt_allowed allowed = read_allowed(run, who, true);
	keep_listed(allowed.cpus, soft);
	uint32_t preferred = count_cpus(allowed.cpus);
	return preferred && preferred < allowed.count;
}

struct xt_allowed *xt_load_find_allowed(struct xt_load *load, struct xtp_run *run,
					struct xtp_who who, bool trusts_affinity)
{
	const struct xtp_host *host = run->trace->hosts[who.host];
	struct xt_allowed wanted = read_allowed(run, who, trusts_affinity);
	struct xt_allowed *allowed = run->api->find(
		load->sets, xt_hash_bytes(wanted.cpus, sizeof(wanted.cpus)), wanted.confinement);

	if (!allowed || allowed->count)
		return allowed;
	*allowed = wanted;
	allowed->since = load->since;
	for (size_t i = 0; i < host->cpu_count; i++) {
		struct xt_load_cpu *cpu = &load->cpus[host->cpus[i]];

		if (xt_allowed_has(allowed, host->cpus[i]) && cpu->set_count < MAX_SETS_OF_CPU) {
			cpu->sets[cpu->set_count++] = allowed;
			allowed->idle += cpu->is_idle;
		}
	}
	return allowed;
}

struct xt_load_mark xt_load_mark(const struct xt_load *load, const struct xt_allowed *allowed,
				 uint64_t time)
{
	uint64_t ticks = load->idle ? xt_excess(time, load->since) : 0;
	struct xt_load_mark mark = {
		load->servable_ticks + (load->idle >= load->waiting
						? (double)ticks
						: (double)ticks * load->idle / load->waiting),
		load->any_idle_ticks + ticks,
		.idle_cpus = load->idle_cpu_ticks + (double)ticks * load->idle,
	};

	if (allowed)
		mark.spare = allowed->spare_ticks +
			     (allowed->idle && allowed->idle * XT_CPUS_PER_SPARE >= allowed->count
				      ? xt_excess(time, allowed->since)
				      : 0);
	return mark;
}

static void settle(struct xt_load *load, uint64_t time)
{
	struct xt_load_mark mark = xt_load_mark(load, NULL, time);

	load->servable_ticks = mark.servable;
	load->any_idle_ticks = mark.any_idle;
	load->idle_cpu_ticks = mark.idle_cpus;
	load->since = xt_larger(load->since, time);
}

void xt_load_add_waiting(struct xt_load *load, int more, uint64_t time)
{
	settle(load, time);
	load->waiting += more;
}

void xt_load_set_idle(struct xt_load *load, const struct xtp_trace *trace, uint16_t cpu,
		      bool is_idle, uint64_t time)
{
	const struct xtp_host *host = trace->hosts[load->host];

	if (!host->cpu_count || cpu > host->cpus[host->cpu_count - 1])
		return;

	struct xt_load_cpu *first = &load->cpus[cpu - cpu % host->siblings];
	load->cpus[cpu].runs_idle = is_idle;
	for (size_t i = 0; i < host->siblings; i++)
		is_idle &= first[i].runs_idle;
	if (is_idle == first->is_idle)
		return;
	settle(load, time);
	for (struct xt_load_cpu *each = first; each < first + host->siblings; each++) {
		each->is_idle = is_idle;
		load->idle += is_idle ? 1 : -1;
		for (size_t i = 0; i < each->set_count; i++) {
			struct xt_allowed *allowed = each->sets[i];

			allowed->spare_ticks = xt_load_mark(load, allowed, time).spare;
			allowed->since = xt_larger(allowed->since, time);
			allowed->idle += is_idle ? 1 : -1;
		}
	}
}
