#include "dom0/analysis/reports/blame.h"

enum {
	TURNS_KEPT = 1024,
};

struct turn {
	uint64_t from;
	uint64_t to;
	uint16_t domain;
};

struct cpu {
	uint64_t turn_count;
	struct turn *turns; /* a ring */
	bool is_idle;
	uint64_t idle_since;
};

void xt_blame_begin(struct xt_blame *blame, struct xtp_run *run)
{
	blame->cpus = run->api->new_map(run, sizeof(struct cpu), XT_MOST_CPUS);
	blame->holders = run->api->new_map(run, sizeof(uint64_t), XT_MOST_VCPUS);
}

void xt_blame_watch(struct xt_blame *blame, struct xtp_run *run, const struct xtp_stay *stay)
{
	struct cpu *cpu =
		stay->cpu == XTP_NO_CPU ? NULL : run->api->find(blame->cpus, stay->cpu, 0);

	if (!cpu)
		return;
	cpu->is_idle = stay->who.domain == XTP_IDLE && stay->after == XTP_RUNNING;
	cpu->idle_since = stay->to;
	if (stay->state != XTP_RUNNING)
		return;
	cpu->turns = cpu->turns ?: run->api->allocate(run, TURNS_KEPT * sizeof(*cpu->turns));
	if (cpu->turns)
		cpu->turns[cpu->turn_count++ % TURNS_KEPT] =
			(struct turn){ stay->from, stay->to, stay->who.domain };
}

static uint64_t measure_overlap(uint64_t from, uint64_t to, const struct xtp_stay *wait)
{
	from = from > wait->from ? from : wait->from;
	to = to < wait->to ? to : wait->to;
	return to > from ? to - from : 0;
}

/* The turn @age before the CPU's latest, if it is still kept and reaches into the wait. */
static const struct turn *recall(const struct cpu *cpu, uint64_t age, const struct xtp_stay *wait)
{
	const struct turn *turn = age < cpu->turn_count && age < TURNS_KEPT
					  ? &cpu->turns[(cpu->turn_count - 1 - age) % TURNS_KEPT]
					  : NULL;

	return turn && turn->to > wait->from ? turn : NULL;
}

static uint64_t measure_idleness(const struct cpu *cpu, const struct xtp_stay *wait)
{
	uint64_t ticks = cpu->is_idle ? measure_overlap(cpu->idle_since, wait->to, wait) : 0;
	const struct turn *turn;

	for (uint64_t age = 0; (turn = recall(cpu, age, wait)); age++)
		ticks += turn->domain == XTP_IDLE ? measure_overlap(turn->from, turn->to, wait) : 0;
	return ticks;
}

void xt_blame_charge(struct xt_blame *blame, struct xtp_run *run, const struct xtp_stay *wait)
{
	const struct cpu *own = run->api->find(blame->cpus, wait->cpu, 0);
	const struct cpu *other;
	const struct turn *turn;
	uint64_t held = 0;
	uint64_t idlest = 0;

	blame->waited += wait->to - wait->from;
	for (uint64_t age = 0; own && (turn = recall(own, age, wait)); age++) {
		uint64_t *charged = run->api->find(blame->holders, turn->domain, 0);
		uint64_t ticks = measure_overlap(turn->from, turn->to, wait);

		if (charged)
			*charged += ticks;
		held += turn->domain == XTP_IDLE ? 0 : ticks;
	}
	for (size_t i = 0; idlest < held && (other = run->api->entry(blame->cpus, i, NULL)); i++) {
		uint64_t ticks = other == own ? 0 : measure_idleness(other, wait);

		idlest = ticks > idlest ? ticks : idlest;
	}
	blame->beside_idle += idlest < held ? idlest : held;
}
