/* Guests, their domains and vCPUs, and the charging of each stay to its causes. */
#include "dom0/analysis/reports/why/why.h"

enum {
	MAX_PARTS = 1024 * 1024,
	/* A shorter time without a CPU is not worth listing. */
	MIN_STALL_US = 1000,
};

static struct xt_why_guest *find_guest(struct xtp_run *run, struct xtp_who who)
{
	struct xt_why *why = run->state;
	const char *uuid = xt_why_find_uuid(run, who);

	return run->api->find(why->guests,
			      uuid ? (uint64_t)who.host << 32 : xtp_domain_key(who) | 1,
			      uuid ? xt_hash_bytes(uuid, strlen(uuid)) : 0);
}

struct xt_why_domain *xt_why_find_domain(struct xtp_run *run, struct xtp_who who)
{
	struct xt_why *why = run->state;
	struct xt_why_domain *domain =
		who.domain < XTP_IDLE ? run->api->find(why->domains, xtp_domain_key(who), 0) : NULL;

	if (!domain || domain->guest)
		return domain;

	struct xt_why_guest *guest = find_guest(run, who);
	const char *scheduler = run->api->describe(run, who, "scheduler")
					?: run->api->describe(run, who, "host.scheduler");
	bool has_budget =
		scheduler && (!strcmp(scheduler, "rtds") || !strcmp(scheduler, "arinc653"));
	if (!guest)
		return NULL;
	*domain = (struct xt_why_domain){
		.who = { who.host, who.domain },
		.guest = guest,
		.next = guest->domains,
		.clues = xt_domain_clues_read(run, who),
		.has_budget = has_budget,
		.is_unlimited = scheduler && !has_budget,
		.is_backend = !who.domain,
	};
	guest->domains = domain;
	guest->is_asked = !why->subject || guest == why->subject;
	return domain;
}

static struct xt_why_account *find_account(struct xtp_run *run, struct xt_why_guest *guest,
					   uint16_t number)
{
	struct xt_why *why = run->state;
	struct xt_why_account *account = run->api->find(why->accounts, (uintptr_t)guest, number);

	if (account && !account->is_listed) {
		*account = (struct xt_why_account){ guest->accounts, number, true };
		guest->accounts = account;
		guest->vcpus++;
	}
	return account;
}

struct xt_why_vcpu *xt_why_find_vcpu(struct xtp_run *run, struct xtp_who who)
{
	struct xt_why *why = run->state;
	struct xt_why_vcpu *vcpu =
		who.domain < XTP_IDLE && why->hosts
			? xt_cached_map_find(run, &why->vcpus, xtp_vcpu_key(who), 0)
			: NULL;

	if (!vcpu || vcpu->domain)
		return vcpu;

	struct xt_why_domain *domain = xt_why_find_domain(run, who);
	struct xt_allowed *allowed =
		xt_load_find_allowed(&why->hosts[who.host].load, run, who, true);
	if (!domain || !allowed)
		return NULL;
	*vcpu = (struct xt_why_vcpu){ who, domain, NULL, allowed, XTP_UNKNOWN, XTP_NO_CPU };
	if (domain->guest->is_asked && (!run->trace->has_filter || run->api->is_chosen(run, who)))
		vcpu->account = find_account(run, domain->guest, who.vcpu);
	vcpu->next = domain->vcpus;
	domain->vcpus = vcpu;
	if (vcpu->account) {
		vcpu->next_of_host = why->hosts[who.host].asked_vcpus;
		why->hosts[who.host].asked_vcpus = vcpu;
	}
	return vcpu;
}

struct xt_why_part *xt_why_add_part(struct xtp_run *run, struct xt_why_guest *guest,
				    enum xt_why_list list, uint64_t key, uint64_t ticks)
{
	struct xt_why *why = run->state;
	struct xt_why_part *part =
		xt_cached_map_find(run, &why->parts, (uintptr_t)&guest->lists[list], key);

	if (part && !part->is_listed) {
		*part = (struct xt_why_part){ guest->lists[list], key, .is_listed = true };
		guest->lists[list] = part;
	}
	if (part)
		part->ticks += ticks;
	return part;
}

const struct xt_why_part *xt_why_find_largest(const struct xt_why_part *list)
{
	const struct xt_why_part *largest = NULL;

	for (; list; list = list->next) {
		if (list->ticks > (largest ? largest->ticks : 0))
			largest = list;
	}
	return largest;
}

void xt_why_begin(struct xtp_run *run)
{
	const struct xtp_api *api = run->api;
	struct xt_why *why = run->state;
	struct xt_why_host *hosts = api->allocate(run, run->trace->host_count * sizeof(*hosts));

	xt_cached_map_begin(run, &why->vcpus, sizeof(struct xt_why_vcpu), XT_REPORT_MAX_VCPUS);
	xt_cached_map_begin(run, &why->parts, sizeof(struct xt_why_part), MAX_PARTS);
	why->domains = api->new_map(run, sizeof(struct xt_why_domain), XT_REPORT_MAX_VCPUS);
	why->guests = api->new_map(run, sizeof(struct xt_why_guest), XT_REPORT_MAX_VCPUS);
	why->accounts = api->new_map(run, sizeof(struct xt_why_account), XT_REPORT_MAX_VCPUS);
	for (size_t i = 0; hosts && i < run->trace->host_count; i++)
		hosts = xt_load_begin(&hosts[i].load, run, i) ? hosts : NULL;
	why->hosts = hosts;
	xt_devices_begin(run, &why->devices);
	if (run->trace->subject.domain != XTP_NOBODY)
		why->subject = find_guest(run, run->trace->subject);
}

static void enter_wait(struct xt_why_host *host, struct xt_why_vcpu *vcpu,
		       const struct xtp_stay *stay)
{
	xt_load_add_waiting(&host->load, 1, stay->from);
	vcpu->is_marked = true;
	vcpu->mark = xt_load_mark(&host->load, vcpu->allowed, stay->from);
	vcpu->spin_mark = vcpu->domain->spin_ticks;
	vcpu->domain->waiting++;
	host->preempted = stay->before == XTP_RUNNING ? vcpu : host->preempted;
}

static void enter_cpu(struct xtp_run *run, struct xt_why_host *host, struct xt_why_vcpu *vcpu,
		      const struct xtp_stay *stay)
{
	/* The capture has only the latest affinity, which may not have held at this time. */
	if (stay->cpu < XT_HOST_CPUS && !xt_allowed_has(vcpu->allowed, stay->cpu) &&
	    vcpu->allowed->confinement != XT_CONFINEMENT_NOT_KNOWN)
		vcpu->allowed =
			xt_load_find_allowed(&host->load, run, vcpu->who, false) ?: vcpu->allowed;
	vcpu->cpu = stay->cpu;
	vcpu->exit.since = stay->from;
	if (stay->before == XTP_RUNNING)
		return;
	vcpu->exit.spin_since = stay->from;
	vcpu->has_just_woken = false;
	vcpu->was_put_to_sleep = false;
	vcpu->is_out_of_budget = false;
	host->preempted = NULL;
}

static void follow_siblings(const struct xt_why_vcpu *vcpu, const struct xtp_stay *stay)
{
	struct xt_why_domain *domain = vcpu->domain;

	if (stay->state == XTP_RUNNING && !domain->running++)
		domain->stopped_to = stay->from;
	if (vcpu->state == XTP_RUNNING && !--domain->running) {
		domain->stopped_from = stay->from;
		domain->stopped_to = UINT64_MAX;
	}
	if (stay->state != XTP_OFFLINE || stay->before == XTP_UNKNOWN ||
	    (vcpu->exit.is_open && vcpu->exit.is_io))
		return;
	if (domain->departures[0].vcpu != vcpu)
		domain->departures[1] = domain->departures[0];
	domain->departures[0] = (struct xt_why_departure){ vcpu, stay->began };
}

void xt_why_on_entry(struct xtp_run *run, const struct xtp_stay *stay)
{
	struct xt_why *why = run->state;
	struct xt_why_vcpu *vcpu = xt_why_find_vcpu(run, stay->who);
	struct xt_why_host *host = why->hosts ? &why->hosts[stay->who.host] : NULL;

	if (host && stay->who.domain == XTP_IDLE) {
		bool runs = stay->state == XTP_RUNNING;

		xt_load_set_idle(&host->load, run->trace, stay->who.vcpu, runs, stay->from);
		if (runs && host->preempted && host->preempted->cpu == stay->cpu)
			host->preempted->left_cpu_idle = true;
	}
	if (!host || !vcpu)
		return;
	if (vcpu->state == XTP_RUNNABLE) {
		xt_load_add_waiting(&host->load, -1, stay->from);
		vcpu->domain->waiting--;
	}
	follow_siblings(vcpu, stay);
	xt_why_count_sleep(vcpu, stay->from);
	vcpu->state = stay->state;
	vcpu->is_marked = false;
	vcpu->left_cpu_idle = false;
	if (stay->state == XTP_RUNNABLE)
		enter_wait(host, vcpu, stay);
	else if (stay->state == XTP_RUNNING)
		enter_cpu(run, host, vcpu, stay);
	else if (stay->state == XTP_UNKNOWN)
		vcpu->exit = (struct xt_why_exit){ 0 };
}

static void divide_run(struct xt_why_vcpu *vcpu, const struct xtp_stay *stay,
		       uint64_t causes[XT_CAUSES])
{
	uint64_t left = stay->to - stay->from;

	vcpu->delay_mark = vcpu->device_model ? vcpu->device_model->delay_ticks : 0;
	xt_why_settle_exit(vcpu, stay->to);
	left -= causes[XT_LOCK_HOLDER] = xt_smaller(vcpu->spin_ticks, left);
	left -= causes[XT_IN_XEN] = xt_smaller(vcpu->xen_ticks, left);
	causes[XT_OWN_WORK] = left;
}

static void end_stall(struct xtp_run *run, struct xt_why_vcpu *vcpu)
{
	struct xt_why_guest *guest = vcpu->domain->guest;

	if (vcpu->stall.to - vcpu->stall.from >= xt_ticks_of_us(run->trace, MIN_STALL_US))
		guest->stall_count = xt_stalls_offer(guest->stalls, guest->stall_count,
						     XT_WHY_STALLS, &vcpu->stall);
	vcpu->stall.to = vcpu->stall.from;
	vcpu->stall_cause_ticks = 0;
}

/* Stays in a row in which it could not run are one stall, whose cause is that of the longest. */
static void follow_stall(struct xtp_run *run, struct xt_why_vcpu *vcpu, const struct xtp_stay *stay,
			 const uint64_t causes[XT_CAUSES])
{
	enum xt_cause largest = XT_IN_XEN;
	uint64_t ticks = 0;

	for (enum xt_cause cause = XT_IN_XEN; stay->state != XTP_RUNNING && cause < XT_ASLEEP;
	     cause++) {
		ticks += causes[cause];
		largest = causes[cause] > causes[largest] ? cause : largest;
	}
	if (vcpu->stall.to != stay->to - ticks || !ticks || vcpu->stall.to == vcpu->stall.from) {
		end_stall(run, vcpu);
		vcpu->stall.from = stay->to - ticks;
		/* A pause shows in a sleeping vCPU only once that is woken. */
		vcpu->stall.is_open = stay->began < stay->from ||
				      (largest == XT_PAUSED && stay->before != XTP_RUNNING &&
				       stay->before != XTP_RUNNABLE);
	}
	vcpu->stall.to = stay->to;
	vcpu->stall.who = stay->who;
	vcpu->stall.is_open |= stay->after == XTP_UNKNOWN;
	if (ticks > vcpu->stall_cause_ticks) {
		vcpu->stall_cause_ticks = ticks;
		vcpu->stall.cause = largest;
	}
}

static void follow_life(struct xtp_run *run, struct xt_why_domain *domain,
			const struct xtp_stay *stay)
{
	if (stay->is_absent && stay->began <= run->trace->hosts[stay->who.host]->from)
		domain->was_created = true;
	else if (stay->is_absent)
		domain->absent_from = stay->began;
	domain->has_existed |= !stay->is_absent && stay->to > stay->from;
	domain->is_out_of_sight = stay->state == XTP_UNKNOWN && !stay->is_absent;
	if (stay->state != XTP_RUNNING)
		return;
	xt_domain_clues_follow(&domain->clues, run->trace, stay);
	domain->first_awake =
		domain->has_run ? xt_smaller(domain->first_awake, stay->from) : stay->from;
	domain->has_run = true;
	domain->went_offline = stay->after == XTP_OFFLINE;
}

void xt_why_on_stay(struct xtp_run *run, const struct xtp_stay *stay)
{
	struct xt_why *why = run->state;
	struct xt_why_vcpu *vcpu = xt_why_find_vcpu(run, stay->who);
	uint64_t causes[XT_CAUSES] = { 0 };

	if (why->hosts)
		xt_turns_watch(&why->hosts[stay->who.host].turns, run, stay);
	if (!vcpu)
		return;
	follow_life(run, vcpu->domain, stay);
	if (stay->state == XTP_RUNNING)
		divide_run(vcpu, stay, causes);
	else if (stay->state == XTP_RUNNABLE)
		xt_why_divide_wait(run, vcpu, stay, causes);
	else if (stay->state != XTP_UNKNOWN)
		xt_why_divide_sleep(run, vcpu, stay, causes);
	else
		causes[stay->is_absent ? XT_ABSENT : XT_NOT_KNOWN_WHY] = stay->to - stay->from;
	/* A running stay that only its end establishes comes after an unknown one. */
	if (stay->state != XTP_UNKNOWN)
		vcpu->xen_ticks = vcpu->spin_ticks = 0;
	if (!vcpu->account)
		return;
	for (enum xt_cause cause = 0; cause < XT_CAUSES; cause++)
		vcpu->account->causes[cause] += causes[cause];
	vcpu->account->states[stay->state] += stay->to - stay->from - causes[XT_ABSENT];
	if (stay->to > stay->from)
		follow_stall(run, vcpu, stay, causes);
}

void xt_why_finish(struct xtp_run *run)
{
	struct xt_why *why = run->state;
	struct xt_why_vcpu *vcpu;

	for (size_t i = 0; (vcpu = run->api->entry(why->vcpus.map, i, NULL)); i++) {
		if (vcpu->account)
			end_stall(run, vcpu);
	}
}
