/* `pcpu`: who held each physical CPU, and how often vCPUs moved between them. */
#include "dom0/analysis/reports/reports.h"

struct cpu {
	uint64_t busy;
	uint64_t idle;
	uint64_t turns;
	uint64_t arrivals;
};

struct vcpu {
	bool has_run;
	uint16_t last_cpu;
	uint64_t turns;
	uint64_t migrations;
};

struct pcpu {
	struct xtp_map *cpus;	   /* by host and CPU */
	struct xtp_map *occupancy; /* ticks, by host and CPU, and by domain */
	struct xtp_map *vcpus;
};

static const struct xtp_column host_columns[] = {
	{ "busy_share", XTP_SHARE, XTP_COMPARED },
	{ "known_share", XTP_SHARE, 0 },
	{ 0 },
};

static const struct xtp_column cpus_columns[] = {
	{ "host", XTP_HOST, XTP_KEY },	   { "cpu", XTP_ID, XTP_KEY },
	{ "busy", XTP_DURATION, 0 },	   { "idle", XTP_DURATION, 0 },
	{ "unknown", XTP_DURATION, 0 },	   { "turns", XTP_COUNT, 0 },
	{ "migrations_in", XTP_COUNT, 0 }, { 0 },
};

static const struct xtp_column occupancy_columns[] = {
	{ "cpu", XTP_ID, XTP_KEY },
	{ "domain", XTP_DOMAIN, XTP_KEY },
	{ "running", XTP_DURATION, 0 },
	{ "share", XTP_SHARE, 0 },
	{ 0 },
};

static const struct xtp_column migrations_columns[] = {
	{ "domain", XTP_DOMAIN, XTP_KEY },
	{ "vcpu", XTP_ID, XTP_KEY },
	{ "turns", XTP_COUNT, 0 },
	{ "migrations", XTP_COUNT, XTP_RANKS },
	{ "migrations_per_second", XTP_REAL, XTP_COMPARED },
	{ 0 },
};

static void begin(struct xtp_run *run)
{
	struct pcpu *state = run->state;

	state->cpus = run->api->new_map(run, sizeof(struct cpu), XT_REPORT_MAX_CPUS);
	state->occupancy = run->api->new_map(run, sizeof(uint64_t), XT_REPORT_MAX_CPUS);
	state->vcpus = run->api->new_map(run, sizeof(struct vcpu), XT_REPORT_MAX_VCPUS);
}

static void count_turn(struct xtp_run *run, const struct xtp_stay *stay, struct cpu *cpu)
{
	struct pcpu *state = run->state;
	struct vcpu *vcpu = run->api->find(state->vcpus, xtp_vcpu_key(stay->who), 0);

	if (!vcpu)
		return;
	/* It may have moved while its state was unknown, unless switches bound that stay. */
	if (stay->state != XTP_RUNNING) {
		vcpu->has_run &= stay->before == XTP_RUNNING && stay->after == XTP_RUNNING;
		return;
	}
	if (stay->before != XTP_RUNNING && stay->before != XTP_UNKNOWN &&
	    stay->began == stay->from) {
		bool has_moved = vcpu->has_run && vcpu->last_cpu != stay->cpu;

		vcpu->turns++;
		vcpu->migrations += has_moved;
		cpu->turns++;
		cpu->arrivals += has_moved;
	}
	vcpu->has_run = true;
	vcpu->last_cpu = stay->cpu;
}

static void on_stay(struct xtp_run *run, const struct xtp_stay *stay)
{
	struct pcpu *state = run->state;
	uint64_t place = (uint64_t)stay->who.host << 16 | stay->cpu;
	uint64_t ticks = stay->to - stay->from;

	if (stay->state == XTP_UNKNOWN && ticks && stay->who.domain != XTP_IDLE)
		count_turn(run, stay, NULL);
	if (stay->state != XTP_RUNNING)
		return;

	struct cpu *cpu = run->api->find(state->cpus, place, 0);
	if (!cpu)
		return;
	if (stay->who.domain == XTP_IDLE) {
		cpu->idle += ticks;
		return;
	}
	cpu->busy += ticks;
	count_turn(run, stay, cpu);

	uint64_t *held =
		run->trace->has_filter && !run->api->is_chosen(run, stay->who)
			? NULL
			: run->api->find(state->occupancy, place, xtp_domain_key(stay->who));
	if (held)
		*held += ticks;
}

static struct xtp_cell make_part(const struct xtp_trace *trace, uint64_t ticks)
{
	return (struct xtp_cell){ true, .number = ticks,
				  .real = xt_ratio(ticks, xt_range_ticks(trace)).real };
}

static void report_cpus(struct xtp_run *run)
{
	const struct xtp_trace *trace = run->trace;
	struct pcpu *state = run->state;
	struct xtp_table *facts = xt_add_table(run, "host", NULL, XTP_FACTS, host_columns);
	struct xtp_table *table =
		xt_add_table(run, "cpus", "Physical CPUs", XTP_ROWS, cpus_columns);
	uint64_t length = xt_range_ticks(trace);
	double busy = 0;
	double idle = 0;
	double all = 0;

	for (uint32_t host = 0; host < trace->host_count; host++) {
		for (size_t i = 0; i < trace->hosts[host]->cpu_count; i++) {
			uint16_t id = trace->hosts[host]->cpus[i];
			const struct cpu *cpu = run->api->find(state->cpus, host << 16 | id, 0);

			if (!cpu)
				continue;

			uint64_t unknown = xt_excess(length, cpu->busy + cpu->idle);
			XT_ADD_ROW(run, table, xtp_domain((struct xtp_who){ host }), xtp_number(id),
				   make_part(trace, cpu->busy), make_part(trace, cpu->idle),
				   make_part(trace, unknown), xtp_number(cpu->turns),
				   xtp_number(cpu->arrivals));
			busy += (double)cpu->busy;
			idle += (double)cpu->idle;
			all += (double)xtp_host_ticks(trace, host);
		}
	}
	XT_ADD_ROW(run, facts, xtp_share(busy, busy + idle), xtp_share(busy + idle, all));
}

static void report(struct xtp_run *run)
{
	const struct xtp_api *api = run->api;
	struct pcpu *state = run->state;
	const uint64_t *held;
	const struct vcpu *vcpu;
	uint64_t keys[2];

	report_cpus(run);

	struct xtp_table *occupancy =
		xt_add_table(run, "occupancy", "Who held them", XTP_ROWS, occupancy_columns);
	for (size_t i = 0; (held = api->entry(state->occupancy, i, keys)); i++)
		XT_ADD_ROW(run, occupancy, xtp_number((uint16_t)keys[0]),
			   xtp_domain(xtp_who_of_key(keys[1])), xtp_number(*held),
			   xt_ratio(*held, xt_range_ticks(run->trace)));

	struct xtp_table *migrations = xt_add_table(
		run, "migrations", "Moves from one CPU to another", XTP_ROWS, migrations_columns);
	for (size_t i = 0; (vcpu = api->entry(state->vcpus, i, keys)); i++) {
		struct xtp_who who = xtp_who_of_key(keys[0]);

		if (vcpu->migrations && api->is_chosen(run, who))
			XT_ADD_ROW(run, migrations, xtp_domain(who), xtp_number(who.vcpu),
				   xtp_number(vcpu->turns), xtp_number(vcpu->migrations),
				   xt_per_second(run->trace, vcpu->migrations));
	}
}

const struct xtp_plugin xt_report_pcpu = {
	XT_REPORT("pcpu", struct pcpu),
	.summary = "who held each physical CPU, and migrations",
	.begin = begin,
	.stay = on_stay,
	.report = report,
};
