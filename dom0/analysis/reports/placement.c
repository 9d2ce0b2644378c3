/*
 * `placement`: the time that domains ran beside a busy sibling, or outside their node affinity
 *
 * A turn on a CPU is known only as it ends. So where turns of a core's two threads overlap, the
 * one that ends first is kept, as a sum for its domain, until the other ends and settles both.
 */
#include <stdlib.h>

#include "dom0/analysis/reports/cached_map.h"

enum {
	NO_ID = -1,
	MAX_NODES = 64, /* Xen's own limit */
	MAX_OVERLAPS = 1024 * 1024,
};

struct domain {
	bool is_read;
	uint64_t nodes; /* a bit for each in its node affinity; 0 if that says nothing */
	uint64_t running;
	uint64_t sibling_known;
	uint64_t sibling_busy;
	uint64_t node_known;
	uint64_t outside;
};

struct overlap {
	struct overlap *next;
	struct domain *domain; /* NULL for the idle domain */
	uint64_t ticks;
};

struct cpu {
	long socket;
	long core;
	long node;
	bool is_traced;
	bool is_alone;	     /* its core has no other thread online */
	struct cpu *sibling; /* or NULL */

	uint64_t since; /* its next turn to end begins no earlier */
	/* The sibling's turns that have ended since, and what they span. */
	struct overlap *overlaps;
	uint64_t overlaps_from;
	uint64_t overlaps_to;
};

struct host {
	struct cpu *cpus; /* by id */
	size_t count;
	uint64_t nodes;
};

struct placement {
	struct host *hosts;
	struct xt_cached_map domains;
	struct xt_cached_map overlaps; /* by domain, and CPU */
};

/* Take the first of a list such as "0,0,-,1". */
static long take_id(const char **list)
{
	const char *at = *list ?: "";
	const char *comma = strchr(at, ',');

	*list = comma ? comma + 1 : NULL;
	return *at >= '0' && *at <= '9' ? strtol(at, NULL, 10) : NO_ID;
}

static uint64_t node_bit(long node)
{
	return node >= 0 && node < MAX_NODES ? (uint64_t)1 << node : 0;
}

/* A thread that the capture does not list is offline, unless it is known to lack CPUs. */
static void find_sibling(const struct xtp_host *told, struct host *host, struct cpu *cpu)
{
	size_t others = 0;

	if (cpu->core == NO_ID || cpu->socket == NO_ID)
		return;
	for (struct cpu *other = host->cpus; other < host->cpus + host->count; other++) {
		if (other != cpu && other->core == cpu->core && other->socket == cpu->socket &&
		    (other->is_traced || told->lacks_cpus)) {
			cpu->sibling = other;
			others++;
		}
	}
	cpu->is_alone = !others;
	if (others > 1)
		cpu->sibling = NULL;
}

static void read_host(struct xtp_run *run, struct xtp_who who, struct host *host)
{
	const struct xtp_host *told = run->trace->hosts[who.host];
	const char *sockets = run->api->describe(run, who, "host.cpu_sockets");
	const char *cores = run->api->describe(run, who, "host.cpu_cores");
	const char *nodes = run->api->describe(run, who, "host.cpu_nodes");
	size_t count = 0;

	for (const char *rest = nodes; rest && count < XT_HOST_CPUS; count++)
		take_id(&rest);
	host->cpus = count ? run->api->allocate(run, count * sizeof(*host->cpus)) : NULL;
	if (!host->cpus)
		return;
	host->count = count;
	for (struct cpu *cpu = host->cpus; cpu < host->cpus + count; cpu++) {
		*cpu = (struct cpu){ take_id(&sockets), take_id(&cores), take_id(&nodes),
				     .since = told->whole_from };
		host->nodes |= node_bit(cpu->node);
	}
	for (size_t i = 0; i < told->cpu_count; i++) {
		if (told->cpus[i] < count)
			host->cpus[told->cpus[i]].is_traced = true;
	}
	for (size_t i = 0; i < count; i++)
		find_sibling(told, host, &host->cpus[i]);
}

static void begin(struct xtp_run *run)
{
	struct placement *state = run->state;

	xt_cached_map_begin(run, &state->domains, sizeof(struct domain), XT_REPORT_MAX_VCPUS);
	xt_cached_map_begin(run, &state->overlaps, sizeof(struct overlap), MAX_OVERLAPS);
	state->hosts = run->api->allocate(run, run->trace->host_count * sizeof(*state->hosts));
	for (uint16_t host = 0; state->hosts && host < run->trace->host_count; host++)
		read_host(run, (struct xtp_who){ host }, &state->hosts[host]);
}

static struct cpu *find_cpu(struct xtp_run *run, uint16_t host, uint16_t cpu)
{
	struct placement *state = run->state;

	return state->hosts && cpu < state->hosts[host].count ? &state->hosts[host].cpus[cpu]
							      : NULL;
}

/* An affinity for all of several nodes spreads the memory, so no CPU is near all of it. */
static uint64_t read_nodes(struct xtp_run *run, struct xtp_who who, uint64_t all)
{
	const char *list = run->api->describe(run, who, "node_affinity");
	uint64_t nodes = 0;

	while (list && !run->api->describe(run, who, "node_affinity_changed"))
		nodes |= node_bit(take_id(&list));
	return (nodes & all) == all && __builtin_popcountll(all) > 1 ? 0 : nodes;
}

static struct domain *find_domain(struct xtp_run *run, struct xtp_who who)
{
	struct placement *state = run->state;
	struct domain *domain = xt_cached_map_find(run, &state->domains, xtp_domain_key(who), 0);

	if (domain && !domain->is_read && state->hosts)
		*domain =
			(struct domain){ true, read_nodes(run, who, state->hosts[who.host].nodes) };
	return domain;
}

static void charge(struct domain *domain, bool is_sibling_busy, uint64_t ticks)
{
	if (!domain)
		return;
	domain->sibling_known += ticks;
	domain->sibling_busy += is_sibling_busy ? ticks : 0;
}

/* Forget the sibling's turns before @time. What was not settled stays unknown. */
static void advance(struct cpu *cpu, uint64_t time)
{
	for (; cpu->overlaps; cpu->overlaps = cpu->overlaps->next)
		cpu->overlaps->ticks = 0;
	cpu->since = xt_larger(cpu->since, time);
}

static void end_turn(struct xtp_run *run, struct cpu *cpu, struct domain *domain,
		     const struct xtp_stay *stay)
{
	struct placement *state = run->state;
	struct cpu *sibling = cpu->sibling;
	bool spans_all = stay->from <= cpu->overlaps_from && stay->to >= cpu->overlaps_to;

	for (const struct overlap *each = cpu->overlaps; spans_all && each; each = each->next) {
		charge(each->domain, domain, each->ticks);
		charge(domain, each->domain, each->ticks);
	}
	advance(cpu, stay->to);

	uint64_t from = xt_larger(stay->from, sibling->since);
	struct overlap *rest = from < stay->to
				       ? xt_cached_map_find(run, &state->overlaps,
							    xtp_domain_key(stay->who), stay->cpu)
				       : NULL;
	if (!rest)
		return;
	if (!sibling->overlaps)
		sibling->overlaps_from = from;
	sibling->overlaps_to = stay->to;
	if (!rest->ticks) {
		*rest = (struct overlap){ sibling->overlaps, domain };
		sibling->overlaps = rest;
	}
	rest->ticks += stay->to - from;
}

static void on_stay(struct xtp_run *run, const struct xtp_stay *stay)
{
	uint64_t ticks = stay->to - stay->from;
	bool is_idle = stay->who.domain == XTP_IDLE;

	if (stay->state != XTP_RUNNING || !ticks)
		return;

	struct cpu *cpu = find_cpu(run, stay->who.host, stay->cpu);
	struct domain *domain = is_idle ? NULL : find_domain(run, stay->who);
	if (cpu && cpu->sibling && (domain || is_idle))
		end_turn(run, cpu, domain, stay);
	if (!domain)
		return;
	domain->running += ticks;
	if (cpu && cpu->is_alone)
		charge(domain, false, ticks);
	if (cpu && domain->nodes && node_bit(cpu->node)) {
		domain->node_known += ticks;
		domain->outside += domain->nodes & node_bit(cpu->node) ? 0 : ticks;
	}
}

static void on_entry(struct xtp_run *run, const struct xtp_stay *stay)
{
	struct cpu *cpu =
		stay->state == XTP_RUNNING ? find_cpu(run, stay->who.host, stay->cpu) : NULL;

	if (cpu)
		advance(cpu, stay->from);
}

static void on_gap(struct xtp_run *run, uint16_t host, uint16_t number, uint64_t time, bool begins)
{
	struct cpu *cpu = find_cpu(run, host, number);

	if (cpu && !begins)
		advance(cpu, time);
}

static const struct xtp_column domains_columns[] = {
	{ "domain", XTP_DOMAIN, XTP_KEY },
	{ "running", XTP_DURATION, XTP_RANKS },
	{ "sibling_busy", XTP_DURATION, 0 },
	{ "sibling_unknown", XTP_DURATION, 0 },
	{ "sibling_busy_share", XTP_SHARE, XTP_COMPARED },
	{ "node_affinity", XTP_TEXT, 0 },
	{ "outside", XTP_DURATION, 0 },
	{ "outside_share", XTP_SHARE, XTP_COMPARED },
	{ 0 },
};

static const struct xtp_column cpus_columns[] = {
	{ "host", XTP_HOST, XTP_KEY }, { "cpu", XTP_ID, XTP_KEY }, { "socket", XTP_ID, 0 },
	{ "core", XTP_ID, 0 },	       { "node", XTP_ID, 0 },	   { 0 },
};

static void report_domains(struct xtp_run *run)
{
	const struct placement *state = run->state;
	struct xtp_table *table =
		xt_add_table(run, "domains", "Where domains ran", XTP_ROWS, domains_columns);
	const struct domain *domain;
	uint64_t keys[2];

	for (size_t i = 0; (domain = run->api->entry(state->domains.map, i, keys)); i++) {
		struct xtp_who who = xtp_who_of_key(keys[0]);

		if (run->api->is_chosen(run, who))
			XT_ADD_ROW(run, table, xtp_domain(who), xtp_number(domain->running),
				   xt_number_if(domain->sibling_known, domain->sibling_busy),
				   xtp_number(xt_excess(domain->running, domain->sibling_known)),
				   xt_ratio(domain->sibling_busy, domain->sibling_known),
				   xtp_text(run->api->describe(run, who, "node_affinity")),
				   xt_number_if(domain->node_known, domain->outside),
				   xt_ratio(domain->outside, domain->node_known));
	}
}

static struct xtp_cell id_cell(long id)
{
	return xt_number_if(id != NO_ID, id);
}

static void report(struct xtp_run *run)
{
	const struct placement *state = run->state;
	bool has_nodes = false;
	bool lacks_topology = false;

	report_domains(run);

	struct xtp_table *table = xt_add_table(run, "cpus", NULL, XTP_ROWS, cpus_columns);
	for (struct xtp_who who = { 0 }; state->hosts && who.host < run->trace->host_count;
	     who.host++) {
		const struct host *host = &state->hosts[who.host];

		has_nodes |= __builtin_popcountll(host->nodes) > 1;
		lacks_topology |= !host->count;
		for (size_t i = 0; i < host->count; i++)
			XT_ADD_ROW(run, table, xtp_domain(who), xtp_number(i),
				   id_cell(host->cpus[i].socket), id_cell(host->cpus[i].core),
				   id_cell(host->cpus[i].node));
	}
	if (has_nodes)
		XT_SAY(run,
		       "Xen does not tell where a domain's memory is. It prefers the node affinity as it allocates, and moves nothing if that changes.");
	if (run->is_shown && xt_expect_class(run, "sched.min", "vCPU on a CPU") && lacks_topology)
		run->api->note(
			run, "no-topology",
			"a capture does not describe its host's cores and nodes; those of `xentrail record` do");
}

const struct xtp_plugin xt_report_placement = {
	XT_REPORT("placement", struct placement),
	.summary = "time beside a busy sibling, and outside the NUMA node affinity",
	.begin = begin,
	.stay = on_stay,
	.gap = on_gap,
	.report = report,
	.enter = on_entry,
};
