#include "dom0/analysis/reports/blame.h"

enum {
	TURNS_KEPT = 1024,
};

struct cpu {
	uint64_t turn_count;
	struct xt_turn *turns; /* a ring */
	bool is_idle;
};

struct vcpu {
	uint64_t idle_ticks;	   /* the host's, when its present stay began */
	struct xtp_stay last_wait; /* if the range ends it */
};

void xt_blame_begin(struct xt_blame *blame, struct xtp_run *run)
{
	blame->cpus = run->api->new_map(run, sizeof(struct cpu), XT_MOST_CPUS);
	blame->vcpus = run->api->new_map(run, sizeof(struct vcpu), XT_MOST_VCPUS);
	blame->holders = run->api->new_map(run, sizeof(uint64_t), XT_MOST_VCPUS);
}

/* Nothing said that the CPU was idle until it woke, so the waits meanwhile were misjudged. */
static void learn_of_idleness(struct xt_blame *blame, const struct xtp_stay *stay)
{
	if (stay->from <= blame->first_held_to) {
		blame->beside_idle += blame->beside_busy;
		blame->beside_busy = 0;
	}
	blame->late_from = stay->from;
	blame->late_to = stay->to;
}

void xt_blame_watch(struct xt_blame *blame, struct xtp_run *run, const struct xtp_stay *stay)
{
	struct cpu *cpu =
		stay->cpu == XTP_NO_CPU ? NULL : run->api->find(blame->cpus, stay->cpu, 0);
	bool is_idle = stay->who.domain == XTP_IDLE;

	if (stay->to > blame->now) {
		blame->idle_ticks += blame->idle_cpus ? stay->to - blame->now : 0;
		blame->now = stay->to;
	}
	if (!cpu)
		return;
	if (is_idle && stay->state == XTP_RUNNING && !cpu->is_idle)
		learn_of_idleness(blame, stay);
	blame->idle_cpus -= cpu->is_idle;
	cpu->is_idle = is_idle && stay->after == XTP_RUNNING;
	blame->idle_cpus += cpu->is_idle;
	if (stay->state != XTP_RUNNING)
		return;
	cpu->turns = cpu->turns ?: run->api->allocate(run, TURNS_KEPT * sizeof(*cpu->turns));
	if (cpu->turns)
		cpu->turns[cpu->turn_count++ % TURNS_KEPT] =
			(struct xt_turn){ stay->from, stay->to, stay->who.domain };
}

static uint64_t measure_overlap(uint64_t from, uint64_t to, const struct xtp_stay *wait)
{
	from = from > wait->from ? from : wait->from;
	to = to < wait->to ? to : wait->to;
	return to > from ? to - from : 0;
}

const struct xt_turn *xt_blame_recall(const struct xt_blame *blame, struct xtp_run *run,
				      const struct xtp_stay *wait, uint64_t age)
{
	const struct cpu *cpu =
		wait->cpu == XTP_NO_CPU ? NULL : run->api->find(blame->cpus, wait->cpu, 0);
	const struct xt_turn *turn = cpu && age < cpu->turn_count && age < TURNS_KEPT
					     ? &cpu->turns[(cpu->turn_count - 1 - age) % TURNS_KEPT]
					     : NULL;

	return turn && turn->to > wait->from ? turn : NULL;
}

/* Returns for how much of the wait the CPU that the vCPU then got was idle. */
static uint64_t charge_holders(struct xt_blame *blame, struct xtp_run *run,
			       const struct xtp_stay *wait)
{
	const struct xt_turn *turn;
	uint64_t idle = 0;

	for (uint64_t age = 0; (turn = xt_blame_recall(blame, run, wait, age)); age++) {
		uint64_t *charged = run->api->find(blame->holders, turn->domain, 0);
		uint64_t ticks = measure_overlap(turn->from, turn->to, wait);

		if (charged)
			*charged += ticks;
		idle += turn->domain == XTP_IDLE ? ticks : 0;
	}
	return idle;
}

static void charge(struct xt_blame *blame, struct xtp_run *run, const struct vcpu *vcpu,
		   const struct xtp_stay *wait)
{
	uint64_t length = wait->to - wait->from;
	uint64_t own_idle = charge_holders(blame, run, wait);
	uint64_t any_idle = blame->idle_ticks - vcpu->idle_ticks;
	uint64_t late = measure_overlap(blame->late_from, blame->late_to, wait);

	any_idle = any_idle > late ? any_idle : late;
	any_idle = any_idle > own_idle ? any_idle : own_idle;
	any_idle = any_idle < length ? any_idle : length;
	if (!blame->beside_busy)
		blame->first_held_to = wait->to;
	blame->waited += length;
	blame->beside_idle += any_idle > own_idle ? any_idle - own_idle : 0;
	blame->beside_busy += length - any_idle;
}

void xt_blame_follow(struct xt_blame *blame, struct xtp_run *run, const struct xtp_stay *stay)
{
	struct vcpu *vcpu = run->api->find(blame->vcpus, stay->who.vcpu, 0);

	if (!vcpu)
		return;
	/* The CPUs' last stays are yet to be heard. */
	if (stay->state == XTP_RUNNABLE && stay->after == XTP_UNKNOWN &&
	    stay->to == run->trace->to) {
		vcpu->last_wait = *stay;
		return;
	}
	if (stay->state == XTP_RUNNABLE)
		charge(blame, run, vcpu, stay);
	if (stay->to == blame->now)
		vcpu->idle_ticks = blame->idle_ticks;
}

void xt_blame_finish(struct xt_blame *blame, struct xtp_run *run)
{
	const struct vcpu *vcpu;

	for (size_t i = 0; (vcpu = run->api->entry(blame->vcpus, i, NULL)); i++) {
		if (vcpu->last_wait.state == XTP_RUNNABLE)
			charge(blame, run, vcpu, &vcpu->last_wait);
	}
}
