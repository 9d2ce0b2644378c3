#include "dom0/analysis/reports/cpu_history.h"

enum {
	TURNS_KEPT = 1024,
};

struct xt_cpu_turns {
	uint64_t count;
	struct xt_cpu_use use;
	struct xt_turn *ring;
};

void xt_turns_watch(struct xt_turns *turns, struct xtp_run *run, const struct xtp_stay *stay)
{
	if (stay->state != XTP_RUNNING || stay->cpu >= XT_HOST_CPUS)
		return;
	turns->cpus = turns->cpus ?: run->api->allocate(run, XT_HOST_CPUS * sizeof(*turns->cpus));
	if (!turns->cpus)
		return;

	struct xt_cpu_turns *cpu = &turns->cpus[stay->cpu];
	cpu->ring = cpu->ring ?: run->api->allocate(run, TURNS_KEPT * sizeof(*cpu->ring));
	if (!cpu->ring)
		return;

	*(stay->who.domain == XTP_IDLE ? &cpu->use.idle_ticks : &cpu->use.busy_ticks) +=
		stay->to - stay->from;

	struct xt_turn *latest = &cpu->ring[(cpu->count + TURNS_KEPT - 1) % TURNS_KEPT];
	if (cpu->count && latest->domain == stay->who.domain && latest->to == stay->from)
		latest->to = stay->to;
	else
		cpu->ring[cpu->count++ % TURNS_KEPT] =
			(struct xt_turn){ stay->from, stay->to, stay->who.domain };
}

const struct xt_turn *xt_turns_recall(const struct xt_turns *turns, uint16_t cpu, uint64_t since,
				      uint64_t age)
{
	const struct xt_cpu_turns *own =
		turns->cpus && cpu < XT_HOST_CPUS ? &turns->cpus[cpu] : NULL;
	const struct xt_turn *turn = own && age < own->count && age < TURNS_KEPT
					     ? &own->ring[(own->count - 1 - age) % TURNS_KEPT]
					     : NULL;

	return turn && turn->to > since ? turn : NULL;
}

struct xt_cpu_use xt_turns_sum(const struct xt_turns *turns, uint16_t cpu)
{
	return turns->cpus && cpu < XT_HOST_CPUS ? turns->cpus[cpu].use : (struct xt_cpu_use){ 0 };
}
