/* Why a runnable vCPU had no CPU. */
#include <math.h>

#include "dom0/analysis/reports/why/why.h"

enum {
	/* Xen's tasklets run in the idle vCPU, and preempt a guest for far less than this. */
	MIN_WITHHELD_US = 1000,
	/* A wait is a lock holder's if its siblings spin for at least this part of it. */
	WAIT_PER_SPIN = 4,
};

static uint64_t measure_idle(const struct xt_turns *turns, uint16_t cpu,
			     const struct xtp_stay *wait)
{
	const struct xt_turn *turn;
	uint64_t idle = 0;

	for (uint64_t age = 0; (turn = xt_turns_recall(turns, cpu, wait->from, age)); age++) {
		if (turn->domain == XTP_IDLE)
			idle += xt_overlap(turn->from, turn->to, wait->from, wait->to);
	}
	return idle;
}

/* The CPU that ends @wait or, under core scheduling, the busiest of its core. */
static uint16_t choose_cpu(const struct xt_turns *turns, uint32_t siblings,
			   const struct xtp_stay *wait)
{
	uint64_t min_idle = UINT64_MAX;
	uint16_t chosen = wait->cpu;

	for (uint32_t i = 0; siblings > 1 && wait->cpu != XTP_NO_CPU && i < siblings; i++) {
		uint16_t cpu = wait->cpu - wait->cpu % siblings + i;
		uint64_t idle = measure_idle(turns, cpu, wait);

		chosen = idle < min_idle ? cpu : chosen;
		min_idle = xt_smaller(idle, min_idle);
	}
	return chosen;
}

/* Returns for how much of @wait the CPU that it then got was idle. */
static uint64_t charge_holders(struct xtp_run *run, struct xt_why_vcpu *vcpu,
			       const struct xtp_stay *wait, uint16_t *main_holder)
{
	const struct xt_turns *turns = &((struct xt_why *)run->state)->hosts[wait->who.host].turns;
	uint16_t cpu = choose_cpu(turns, run->trace->hosts[wait->who.host]->siblings, wait);
	const struct xt_turn *turn;
	uint64_t lead = 0;
	uint64_t idle = 0;

	for (uint64_t age = 0; (turn = xt_turns_recall(turns, cpu, wait->from, age)); age++) {
		uint64_t ticks = xt_overlap(turn->from, turn->to, wait->from, wait->to);

		if (vcpu->account)
			xt_why_add_part(run, vcpu->domain->guest, XT_RAN_INSTEAD, turn->domain,
					ticks);
		if (turn->domain == XTP_IDLE) {
			idle += ticks;
		} else if (turn->domain == *main_holder) {
			lead += ticks;
		} else if (ticks > lead) {
			/* A majority vote finds a domain that had most of the time. */
			*main_holder = turn->domain;
			lead = ticks - lead;
		} else {
			lead -= ticks;
		}
	}
	return idle;
}

/*
 * For how much of a wait other CPUs were idle, and enough of them to matter: for all who waited, or
 * half as many as the vCPU may use, or a tenth of the host.
 */
static uint64_t measure_beside_idle(const struct xt_allowed *allowed, uint32_t cpu_count,
				    const struct xt_load_mark *growth)
{
	double enough = fmax(1, fmin(allowed->count / 2.0, (double)cpu_count / XT_CPUS_PER_SPARE));

	return xt_smaller((uint64_t)(fmax(growth->servable, growth->idle_cpus / enough) + 0.5),
			  growth->any_idle);
}

static void divide_by_load(const struct xt_allowed *allowed, uint32_t cpu_count,
			   const struct xt_load_mark *growth, uint64_t length, uint64_t own_idle,
			   uint64_t causes[XT_CAUSES])
{
	uint64_t beside_idle = xt_smaller(measure_beside_idle(allowed, cpu_count, growth), length);
	uint64_t spare = xt_smaller(growth->spare, beside_idle);

	/* Xen's schedulers leave no CPU idle that a waiting vCPU may use, or not for long. */
	if (allowed->confinement == XT_CONFINEMENT_NOT_KNOWN) {
		causes[XT_SLOW_WAKING] = own_idle;
		causes[XT_PINNED] = xt_excess(spare, own_idle);
	} else {
		causes[XT_SLOW_WAKING] =
			xt_larger(own_idle, xt_smaller(spare, (uint64_t)(growth->servable + 0.5)));
		if (allowed->confinement != XT_UNCONFINED)
			causes[XT_PINNED] = xt_excess(beside_idle, causes[XT_SLOW_WAKING]);
	}
	causes[XT_HOST_FULL] = length - causes[XT_SLOW_WAKING] - causes[XT_PINNED];
}

static void charge_all(uint64_t causes[XT_CAUSES], enum xt_cause cause, uint64_t length)
{
	causes[XT_HOST_FULL] = causes[XT_PINNED] = causes[XT_SLOW_WAKING] = 0;
	causes[cause] = length;
}

/* A budget, a slot and credit2's cap can leave a vCPU runnable, beside CPUs that it cannot have. */
static void find_limits(struct xtp_run *run, struct xt_why_vcpu *vcpu, uint64_t length,
			uint64_t causes[XT_CAUSES])
{
	struct xt_why_domain *domain = vcpu->domain;
	bool is_limited =
		domain->has_budget || domain->was_capped || domain->guest->ran_out_of_budget;

	if (vcpu->is_out_of_budget || (is_limited && vcpu->left_cpu_idle)) {
		charge_all(causes, XT_CAPPED, length);
	} else if (domain->has_budget || (domain->was_capped && domain->clues.is_credit2)) {
		causes[XT_CAPPED] = causes[XT_SLOW_WAKING];
		causes[XT_SLOW_WAKING] = 0;
	} else if (vcpu->left_cpu_idle && !domain->is_unlimited && vcpu->account &&
		   length >= xt_ticks_of_us(run->trace, MIN_WITHHELD_US)) {
		charge_all(causes, XT_SLOW_WAKING, length);
		vcpu->account->withheld += length;
		domain->guest->withheld_waits++;
	}
}

void xt_why_divide_wait(struct xtp_run *run, struct xt_why_vcpu *vcpu, const struct xtp_stay *stay,
			uint64_t causes[XT_CAUSES])
{
	struct xt_why_host *host = &((struct xt_why *)run->state)->hosts[stay->who.host];
	struct xt_why_guest *guest = vcpu->domain->guest;
	uint64_t length = stay->to - stay->from;
	uint16_t holder = XTP_NOBODY;

	if (!vcpu->account && !vcpu->domain->is_backend)
		return;

	uint64_t own_idle = xt_smaller(charge_holders(run, vcpu, stay, &holder), length);
	/* A wait that only its end establishes is judged by the load at that end. */
	struct xt_load_mark end =
		xt_load_mark(&host->load, vcpu->allowed, stay->to + (vcpu->is_marked ? 0 : length));
	struct xt_load_mark start =
		vcpu->is_marked ? vcpu->mark : xt_load_mark(&host->load, vcpu->allowed, stay->to);
	const struct xt_load_mark growth = { fmax(0, end.servable - start.servable),
					     xt_excess(end.any_idle, start.any_idle),
					     xt_excess(end.spare, start.spare),
					     fmax(0, end.idle_cpus - start.idle_cpus) };

	divide_by_load(vcpu->allowed, run->trace->hosts[stay->who.host]->cpu_count, &growth, length,
		       own_idle, causes);
	find_limits(run, vcpu, length, causes);
	if (vcpu->domain->is_backend)
		xt_why_add_delay(vcpu,
				 (struct xt_why_delay){ stay->from, stay->to,
							length - causes[XT_SLOW_WAKING], holder });
	if (vcpu->woken_by && vcpu->woken_by->woke == vcpu)
		vcpu->woken_by->request_delay = *xt_why_last_delay(vcpu);
	vcpu->woken_by = NULL;
	if (!vcpu->account)
		return;
	if (vcpu->is_marked && !causes[XT_CAPPED] && length &&
	    WAIT_PER_SPIN * (vcpu->domain->spin_ticks - vcpu->spin_mark) >= length)
		charge_all(causes, XT_LOCK_HOLDER, length);
	if (causes[XT_PINNED])
		guest->confinement = vcpu->allowed->confinement;
	guest->beside_idle += xt_excess(xt_smaller(growth.any_idle, length), own_idle);
	xt_worst_offer(&guest->worst, stay, &host->silence);
}
