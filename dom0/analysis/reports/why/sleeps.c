/* Why a vCPU was blocked or offline, and how much of that a backend's own waits explain. */
#include "dom0/analysis/reports/why/why.h"

enum {
	/* A pause stops all of a domain's vCPUs within this, and lets them go within it. */
	TOGETHER_US = 1000,
};

static void charge_backend(struct xtp_run *run, struct xt_why_guest *guest,
			   const struct xt_why_vcpu *backend, uint16_t holder, uint64_t ticks)
{
	if (!ticks)
		return;
	xt_why_add_part(run, guest, XT_BACKENDS, backend->who.domain, ticks);
	xt_why_add_part(run, guest, XT_BACKEND_HOLDERS, holder, ticks);
}

static void move_delay(struct xtp_run *run, struct xt_why_guest *guest,
		       const struct xt_why_vcpu *backend, uint16_t holder, uint64_t ticks,
		       uint64_t causes[XT_CAUSES])
{
	ticks = xt_smaller(ticks, causes[XT_DEVICE_MODEL]);
	charge_backend(run, guest, backend, holder, ticks);
	causes[XT_DEVICE_MODEL] -= ticks;
	causes[XT_BACKEND_STARVED] += ticks;
}

/*
 * A device model has the request for all of @stay, so each of its waits meanwhile counts. Waits
 * that its ring no longer holds are known only as a sum, and only if it also answered the last
 * request.
 */
static void move_to_device_model(struct xtp_run *run, struct xt_why_vcpu *vcpu,
				 const struct xt_why_vcpu *backend, const struct xtp_stay *stay,
				 uint64_t causes[XT_CAUSES])
{
	struct xt_why_guest *guest = vcpu->domain->guest;
	uint64_t older =
		backend == vcpu->device_model ? backend->delay_ticks - vcpu->delay_mark : 0;

	for (const struct xt_why_delay *delay = backend->delays;
	     delay < backend->delays + XT_WHY_DELAYS; delay++) {
		uint64_t overlap = xt_overlap(delay->from, delay->to, stay->from, stay->to);

		move_delay(run, guest, backend, delay->holder, xt_smaller(delay->ticks, overlap),
			   causes);
		older = xt_excess(older, delay->ticks);
	}
	move_delay(run, guest, backend, xt_why_last_delay(backend)->holder, older, causes);
}

/*
 * Charge @backend's own waits during a sleep that it ends: the wait before it took the request,
 * if the guest woke it, and the wait before it answered.
 * The guest's timer may have cut its
 * sleep into pieces, so some may belong to those before.
 */
static void move_to_backend(struct xtp_run *run, struct xt_why_vcpu *vcpu,
			    const struct xt_why_vcpu *backend, const struct xtp_stay *stay,
			    uint64_t causes[XT_CAUSES])
{
	const struct xt_why_delay *last = xt_why_last_delay(backend);
	bool has_request = vcpu->woke && vcpu->woke->domain == backend->domain;
	bool is_one = has_request && vcpu->woke == backend && last->to == vcpu->request_delay.to;
	uint64_t space = causes[XT_ASLEEP] + vcpu->slept;
	uint64_t answer = is_one || last->to <= stay->from ? 0 : xt_smaller(last->ticks, space);
	uint64_t request = has_request ? xt_smaller(vcpu->request_delay.ticks, space - answer) : 0;
	uint64_t own = xt_smaller(answer + request, causes[XT_ASLEEP]);
	uint64_t earlier = answer + request - own;

	vcpu->domain->last_woken = vcpu;
	/* A request to a backend that is already awake makes no record. */
	vcpu->domain->guest->has_asked |= backend->awake_since < stay->began;
	charge_backend(run, vcpu->domain->guest, backend, last->holder, answer);
	charge_backend(run, vcpu->domain->guest, backend, vcpu->request_delay.holder, request);
	causes[XT_ASLEEP] -= own;
	causes[XT_BACKEND_STARVED] = own;
	vcpu->account->causes[XT_ASLEEP] -= earlier;
	vcpu->account->causes[XT_BACKEND_STARVED] += earlier;
}

/*
 * The vCPU whose signal ended @stay, or NULL. A timer fires on the CPU where its vCPU last ran,
 * under whoever is there. So a wake-up there is believed only from a domain that had been asked.
 */
static struct xt_why_vcpu *find_waker(struct xtp_run *run, const struct xt_why_vcpu *vcpu,
				      const struct xtp_stay *stay)
{
	struct xt_why_vcpu *waker = stay->ended_by.domain == stay->who.domain
					    ? NULL
					    : xt_why_find_vcpu(run, stay->ended_by);

	if (!waker || stay->ending_cpu != vcpu->cpu || !stay->who.domain ||
	    stay->state == XTP_OFFLINE)
		return waker;
	return vcpu->woke && vcpu->woke->domain == waker->domain ? waker : NULL;
}

static enum xt_cause judge_sleep(struct xtp_run *run, const struct xt_why_vcpu *vcpu,
				 const struct xtp_stay *stay)
{
	const struct xt_why_exit *exit = &vcpu->exit;
	const struct xt_why_domain *domain = vcpu->domain;
	const struct xt_why_departure *other =
		&domain->departures[domain->departures[0].vcpu == vcpu];
	uint64_t slack = xt_ticks_of_us(run->trace, TOGETHER_US);

	if (stay->state == XTP_BLOCKED)
		return exit->is_open && exit->is_io && exit->access ? XT_DEVICE_MODEL : XT_ASLEEP;

	const struct xt_stay_clues clues = {
		.exit = !exit->is_open || exit->is_hypercall ? XT_EXIT_NOT_KNOWN
			: exit->is_io			     ? XT_EXIT_FOR_IO
							     : XT_EXIT_FOR_OTHER,
		.was_put_to_sleep = vcpu->was_put_to_sleep,
		.woke_its_waker = vcpu->has_just_woken && vcpu->woke &&
				  vcpu->woke->who.domain == stay->ended_by.domain &&
				  !xt_is_stall(run->trace, stay->to - stay->began),
		.ends_where_it_ran = stay->ending_cpu == vcpu->cpu,
		.stopped_with_all = other->vcpu && other->time + slack >= stay->began &&
				    other->time <= stay->began + slack &&
				    domain->stopped_from <= stay->from + slack &&
				    domain->stopped_to >= xt_excess(stay->to, slack),
	};
	/* The clues are updated as stays end, so they lack any stay that is still open. */
	struct xt_domain_clues so_far = domain->clues;
	if (domain->running) {
		so_far.ran_until = stay->to;
		so_far.quiet_from = domain->stopped_from;
		so_far.quiet_to = domain->stopped_to;
	}
	return xt_offline_cause(run->trace, stay, &so_far, &clues);
}

void xt_why_divide_sleep(struct xtp_run *run, struct xt_why_vcpu *vcpu, const struct xtp_stay *stay,
			 uint64_t causes[XT_CAUSES])
{
	struct xt_why_guest *guest = vcpu->domain->guest;
	enum xt_cause cause = judge_sleep(run, vcpu, stay);
	struct xt_why_vcpu *waker =
		cause == XT_ASLEEP || cause == XT_DEVICE_MODEL ? find_waker(run, vcpu, stay) : NULL;

	causes[cause] = stay->to - stay->from;
	vcpu->domain->was_capped |= cause == XT_CAPPED;
	guest->has_asked |= cause == XT_DEVICE_MODEL;
	if (cause == XT_NOT_KNOWN_WHY && vcpu->account &&
	    causes[cause] > guest->unexplained.to - guest->unexplained.from)
		guest->unexplained = (struct xt_stall){ stay->from, stay->to, stay->who,
							.is_open = stay->after == XTP_UNKNOWN };
	if (cause == XT_CAPPED)
		xt_why_add_delay(vcpu, (struct xt_why_delay){ stay->from, stay->to, causes[cause],
							      XTP_NOBODY });
	if (cause == XT_DEVICE_MODEL && vcpu->account && vcpu->exit.is_open && vcpu->exit.access)
		xt_why_add_part(run, guest, XT_DEVICE_ACCESSES, vcpu->exit.access, causes[cause]);
	vcpu->woken_by = NULL;
	if (stay->state == XTP_BLOCKED)
		vcpu->awake_since = stay->to;
	if (cause == XT_DEVICE_MODEL && !waker && vcpu->account && vcpu->device_model)
		move_to_device_model(run, vcpu, vcpu->device_model, stay, causes);
	if (!waker) {
		vcpu->slept += causes[XT_ASLEEP];
		return;
	}
	/* dom0 never waits for a guest's answer, and a guest only for one that it has asked. */
	if (vcpu->account && cause == XT_DEVICE_MODEL)
		move_to_device_model(run, vcpu, waker, stay, causes);
	else if (vcpu->account && stay->who.domain &&
		 (!waker->who.domain || (vcpu->woke && vcpu->woke->domain == waker->domain)))
		move_to_backend(run, vcpu, waker, stay, causes);
	vcpu->device_model = cause == XT_DEVICE_MODEL ? waker : vcpu->device_model;
	vcpu->slept = 0;
	vcpu->woke = NULL;
	waker->domain->is_backend |= stay->who.domain != 0;
	if (stay->state == XTP_BLOCKED && waker->who.domain) {
		waker->domain->guest->has_asked = true;
		waker->woke = vcpu;
		waker->has_just_woken = true;
		waker->request_delay = (struct xt_why_delay){ 0 };
		vcpu->woken_by = waker;
	}
}
