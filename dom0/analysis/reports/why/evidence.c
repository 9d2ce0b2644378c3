/* The lines after the first: what the verdict rests on. */
#include <inttypes.h>

#include "dom0/analysis/reports/io_names.h"
#include "dom0/analysis/reports/why/why.h"

static const char *describe(struct xtp_run *run, struct xtp_who who, const char *key)
{
	const char *text = run->api->describe(run, who, key);

	return text ? run->api->spell(run, XTP_TEXT, xtp_text(text)) : NULL;
}

static double find_percent(const struct xt_why_part *part, uint64_t whole)
{
	return 100 * xt_ratio(xt_smaller(part->ticks, whole), whole).real;
}

static const char *format_access(struct xtp_run *run, uint64_t access)
{
	enum xt_access kind = access >> XT_ACCESS_KIND_SHIFT;
	uint64_t number = xt_access_number(access);
	const char *name = kind == XT_ACCESS_PORT  ? xt_port_name(number)
			   : kind == XT_ACCESS_MSR ? xt_msr_name(number)
						   : NULL;

	return xt_format(run, "%s 0x%" PRIx64 "%s",
			 kind == XT_ACCESS_PORT	 ? "port"
			 : kind == XT_ACCESS_MSR ? "MSR"
						 : "the page of MMIO at",
			 number, name ? xt_format(run, " (%s)", name) : "");
}

static void describe_crash(struct xtp_run *run, const struct xt_why_domain *domain)
{
	const uint64_t *words = domain->bug_check;
	const char *panic = describe(run, domain->who, "crash.panic");
	const char *by_xen = describe(run, domain->who, "crash.xen_line");

	if (domain->has_bug_check)
		XT_SAY(run,
		       "The bug check's parameters are 0x%" PRIx64 ", 0x%" PRIx64 ", 0x%" PRIx64
		       " and 0x%" PRIx64 ".",
		       words[1], words[2], words[3], words[4]);
	if (panic)
		XT_SAY(run, "Its console says: %s", panic);
	if (by_xen)
		XT_SAY(run, "Xen's log says: %s", by_xen);
	if (!run->api->describe(run, domain->who, "crash.reason") && !domain->has_bug_check)
		XT_SAY(run,
		       "The trace has no log of its console; `xentrail record --on-crash` saves one.");
}

static void describe_life(struct xtp_run *run, const struct xt_verdict *verdict)
{
	const struct xt_why_life *life = &verdict->life;
	const struct xt_why_domain *next = life->successor;
	const struct xtp_host *const *hosts = run->trace->hosts;

	if (verdict->kind == XT_VERDICT_CRASHED)
		describe_crash(run, life->domain);
	if (next && next->who.host != life->domain->who.host)
		XT_SAY(run, "It was domain %u on %s, and then domain %u on %s.",
		       life->domain->who.domain, hosts[life->domain->who.host]->name,
		       next->who.domain, hosts[next->who.host]->name);
	else if (next)
		XT_SAY(run, "It was domain %u, and came back as domain %u at %s.",
		       life->domain->who.domain, next->who.domain,
		       xt_format_moment(run, next->who.host, next->first_awake));
	else if (life->ending != XT_SOFT_RESET && !life->domain->has_bug_check)
		XT_SAY(run, "The trace does not show it coming back.");
	if (life->count > 1)
		XT_SAY(run, "In all, it stopped %" PRIu64 " times.", life->count);
	if (verdict->kind != XT_VERDICT_RESTARTED || life->ending < XT_REBOOTED)
		return;
	if (xt_why_has_crash_verdict(run, life->domain, "orderly"))
		XT_SAY(run, "It had shut down in good order.");
	else if (!life->domain->clues.lacks_device_model)
		XT_SAY(run,
		       "An HVM guest's panic reaches Xen in the same way, so it may have crashed.");
}

/* The vCPU that the verdict is about. */
static uint16_t find_vcpu(const struct xt_verdict *verdict)
{
	return verdict->stall ? verdict->stall->who.vcpu : verdict->worst->number;
}

static const char *format_owner(struct xtp_run *run, const char *affinity, uint16_t vcpu)
{
	return strchr(affinity, ' ') ? xt_format(run, "Its vCPU %u's", vcpu) : "Its";
}

static void describe_confinement(struct xtp_run *run, const struct xt_verdict *verdict)
{
	const char *all = describe(run, verdict->who, "affinity");
	uint16_t vcpu = find_vcpu(verdict);
	const char *affinity = xt_find_own_affinity(all, vcpu);
	const char *pool_cpus = describe(run, verdict->who, "pool_cpus");

	if (!affinity)
		XT_SAY(run, "The capture does not say which CPUs it may use.");
	else
		XT_SAY(run, "%s affinity %s %.*s, in the pool %s%s.", format_owner(run, all, vcpu),
		       verdict->guest->confinement || !pool_cpus ? "is" : "changed, and was last",
		       (int)strcspn(affinity, " "), affinity,
		       describe(run, verdict->who, "pool_name") ?: "that it was in",
		       pool_cpus ? xt_format(run, ", which has CPU %s", pool_cpus) : "");
}

static void describe_soft_affinity(struct xtp_run *run, const struct xt_verdict *verdict)
{
	struct xtp_who who = verdict->who;

	who.vcpu = find_vcpu(verdict);
	const char *all = describe(run, who, "soft_affinity");
	const char *own = xt_find_own_affinity(all, who.vcpu);
	if (own && xt_has_soft_affinity(run, who))
		XT_SAY(run, "%s soft affinity is %.*s, which is a preference and not a limit.",
		       format_owner(run, all, who.vcpu), (int)strcspn(own, " "), own);
}

static void describe_limit(struct xtp_run *run, const struct xt_verdict *verdict)
{
	const char *cap = describe(run, verdict->who, "cap");
	const char *budget = describe(run, verdict->who, "budget_us");

	if (cap && strcmp(cap, "0") != 0)
		XT_SAY(run, "Its cap is %s%% of a CPU.", cap);
	else if (budget)
		XT_SAY(run, "Its budget is %s us in every %s us.", budget,
		       describe(run, verdict->who, "period_us") ?: "?");
	else if (verdict->guest->ran_out_of_budget)
		XT_SAY(run, "The scheduler's records show it using up its budget.");
	else if (verdict->guest->domains->was_capped)
		XT_SAY(run, "The scheduler itself kept taking it offline and putting it back.");
	else
		XT_SAY(run, "It was taken off its CPU again and again, and the CPU then idled.");
}

static void describe_backend(struct xtp_run *run, const struct xt_verdict *verdict)
{
	const struct xt_why_part *holder =
		xt_why_find_largest(verdict->guest->lists[XT_BACKEND_HOLDERS]);

	if (holder && holder->key == XTP_NOBODY)
		XT_SAY(run, "The backend was capped, or who ran in its place is not known.");
	else if (holder)
		XT_SAY(run, "For %.0f%% of that time, %s ran in the backend's place.",
		       find_percent(holder, verdict->causes[XT_BACKEND_STARVED]),
		       xt_format_domain(run, verdict->who.host, holder->key));
}

static void describe_device(struct xtp_run *run, const struct xt_verdict *verdict)
{
	const struct xt_why_part *access =
		xt_why_find_largest(verdict->guest->lists[XT_DEVICE_ACCESSES]);
	uint64_t all = 0;

	for (const struct xt_why_part *part = verdict->guest->lists[XT_DEVICE_ACCESSES]; part;
	     part = part->next)
		all += part->ticks;
	if (access)
		XT_SAY(run, "%.0f%% of its waiting for emulated devices was for %s.",
		       find_percent(access, all), format_access(run, access->key));
	else if (verdict->cause == XT_DEVICE_MODEL && !verdict->stall)
		XT_SAY(run,
		       "It kept going offline as it ran, until another domain woke it. The trace does not say for which device.");
}

static void describe_exits(struct xtp_run *run, const struct xt_verdict *verdict)
{
	const struct xt_why_part *reason =
		xt_why_find_largest(verdict->guest->lists[XT_EXIT_COSTS]);
	const struct xt_why_part *access =
		xt_why_find_largest(verdict->guest->lists[XT_ACCESS_COSTS]);
	uint64_t all = verdict->causes[XT_IN_XEN];

	if (reason)
		XT_SAY(run, "%.0f%% of Xen's work for it was for \"%s\"%s.",
		       find_percent(reason, all), reason->name,
		       access && 4 * access->ticks >= all
			       ? xt_format(run, ", and %.0f%% for %s", find_percent(access, all),
					   format_access(run, access->key))
			       : "");
}

static void describe_neighbour(struct xtp_run *run, const struct xt_verdict *verdict)
{
	const struct xt_why_part *largest = NULL;

	for (const struct xt_why_part *part = verdict->guest->lists[XT_RAN_INSTEAD]; part;
	     part = part->next) {
		if (part->key != XTP_IDLE && part->key != verdict->who.domain &&
		    part->ticks > (largest ? largest->ticks : 0))
			largest = part;
	}
	if (largest && find_percent(largest, verdict->states[XTP_RUNNABLE]) >= 10)
		XT_SAY(run, "The neighbour that most often ran in its place was %s.",
		       xt_format_domain(run, verdict->who.host, largest->key));
}

static void describe_cause(struct xtp_run *run, const struct xt_verdict *verdict)
{
	enum xt_cause cause = verdict->cause;

	if (cause == XT_PINNED)
		describe_confinement(run, verdict);
	if (cause == XT_PINNED || cause == XT_SLOW_WAKING)
		describe_soft_affinity(run, verdict);
	if (cause == XT_SLOW_WAKING)
		xt_why_describe_c_states(run, verdict);
	if (cause == XT_CAPPED)
		describe_limit(run, verdict);
	if (cause == XT_BACKEND_STARVED)
		describe_backend(run, verdict);
	if (cause == XT_BACKEND_STARVED || cause == XT_DEVICE_MODEL)
		describe_device(run, verdict);
	if (xt_cause_is_device(cause))
		xt_why_describe_device(run, verdict);
	if (cause == XT_IN_XEN)
		describe_exits(run, verdict);
	if (cause == XT_LOCK_HOLDER)
		XT_SAY(run,
		       "While one waited for a CPU, the others kept exiting at one PAUSE instruction.");
	if (cause == XT_HOST_FULL || cause == XT_PINNED || cause == XT_LOCK_HOLDER)
		describe_neighbour(run, verdict);
}

void xt_why_report_evidence(struct xtp_run *run, const struct xt_verdict *verdict)
{
	const struct xt_why_domain *domain = verdict->guest->domains;
	if (verdict->kind >= XT_VERDICT_RESTARTED)
		describe_life(run, verdict);
	else if (verdict->kind == XT_VERDICT_CAUSE)
		describe_cause(run, verdict);
	if (verdict->kind < XT_VERDICT_RESTARTED && domain && domain->was_created &&
	    domain->has_run)
		XT_SAY(run, "It was started at %s.",
		       xt_format_moment(run, domain->who.host, domain->first_awake));
}
