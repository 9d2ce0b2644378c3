/* The first line of an answer, which goes into a ticket by itself, and the next step. */
#include <inttypes.h>

#include "dom0/analysis/reports/why/why.h"

/* A guest that sleeps less than this cannot have been held up by a disk or a network. */
#define BUSY_SHARE 0.9
/* With less of its time known, the first line must say so. */
#define WELL_KNOWN_SHARE 0.9

/* If less time than this is lost or unknown, the cause must be inside the guest. */
#define NEGLIGIBLE_SHARE 0.05

enum {
	/* Most I/O takes less, and so does most waiting on a lightly loaded host. */
	BRIEF_STALL_US = 15 * 1000,
};

const char *xt_why_format_cause(enum xt_cause cause)
{
	static const char *const phrases[XT_CAUSES] = {
		[XT_OWN_WORK] = "running",
		[XT_IN_XEN] = "inside Xen, which worked for it",
		[XT_HOST_FULL] = "waiting for a CPU, while all were busy",
		[XT_PINNED] = "waiting for a CPU, while others were idle",
		[XT_SLOW_WAKING] = "waiting for an idle CPU to take it",
		[XT_CAPPED] = "held back by a cap, a budget or a slot",
		[XT_PAUSED] = "paused",
		[XT_DEVICE_MODEL] = "waiting for its device model",
		[XT_BACKEND_STARVED] = "waiting for a backend that had no CPU",
		[XT_LOCK_HOLDER] = "preempted, or spinning while another vCPU was",
		[XT_DISK] = "asleep, while its disk had requests outstanding",
		[XT_NETWORK] = "asleep, while its packets waited to be sent",
		[XT_ASLEEP] = "asleep",
		[XT_ABSENT] = "not there: shut down, not yet started, or unplugged",
		[XT_NOT_KNOWN_WHY] = "not known",
	};

	return phrases[cause];
}

static const char *format_limit(struct xtp_run *run, const struct xt_verdict *verdict)
{
	const char *scheduler = run->api->describe(run, verdict->who, "scheduler") ?: "";
	bool was_offline = false;

	for (const struct xt_why_domain *domain = verdict->guest->domains; domain;
	     domain = domain->next)
		was_offline |= domain->was_capped;
	if (was_offline)
		return "a cap";
	if (verdict->guest->ran_out_of_budget || strcmp(scheduler, "rtds") == 0)
		return "its real-time budget";
	return strcmp(scheduler, "arinc653") == 0 ? "the end of its slot"
						  : "a real-time budget or the end of its slot";
}

static const char *format_full_host(struct xtp_run *run, const struct xt_verdict *verdict)
{
	const struct xtp_host *host = run->trace->hosts[verdict->who.host];

	if (verdict->unseen_cpus)
		return xt_format(run,
				 "waited for CPUs that were busy; what %" PRIu32 " of the %" PRIu32
				 " did is not known",
				 verdict->unseen_cpus, host->cpu_count);
	if (!host->lists_cpus)
		return xt_format(
			run,
			"was slow because the host was full: it waited while %s busy. If the host has more, which logged nothing, it was pinned",
			host->cpu_count == 1
				? "the one CPU in the capture was"
				: xt_format(run, "the %" PRIu32 " CPUs in the capture were",
					    host->cpu_count));
	return verdict->busy_share.real >= 0.995 || host->cpu_count < 10
		       ? "was slow because the host was full: it waited while every CPU was busy"
		       : "was slow because the host was full: it waited while all or nearly all CPUs were busy";
}

static const char *format_steady(struct xtp_run *run, const struct xt_verdict *verdict)
{
	const struct xt_why_guest *guest = verdict->guest;
	const struct xt_why_part *backend = xt_why_find_largest(guest->lists[XT_BACKENDS]);

	switch (verdict->cause) {
	case XT_HOST_FULL:
		return format_full_host(run, verdict);
	case XT_PINNED:
		return guest->confinement == XT_CONFINED_BY_POOL
			       ? "was confined to a pool of busy CPUs: it waited while others were idle"
		       : guest->confinement == XT_CONFINED_BY_AFFINITY
			       ? "was pinned to busy CPUs: it waited while others were idle"
			       : "waited for busy CPUs while others were idle, as a guest does that is pinned or in a pool";
	case XT_SLOW_WAKING:
		return "waited mostly for idle CPUs to take it, and not for other guests";
	case XT_CAPPED:
		return xt_format(run, "was held back by %s", format_limit(run, verdict));
	case XT_PAUSED:
		return guest->has_exits || guest->domains->clues.lacks_device_model
			       ? "was paused again and again"
			       : "was paused again and again, or all its vCPUs waited for a device model at once";
	case XT_DEVICE_MODEL:
		return guest->has_exits || !guest->stall_count ||
				       guest->stalls[0].cause != XT_DEVICE_MODEL ||
				       xt_stall_ticks(guest->stalls) <
					       xt_ticks_of_us(run->trace, BRIEF_STALL_US)
			       ? "was slow because it waited for its device model (qemu)"
			       : "was slow because it waited for its device model (qemu), or else was paused again and again";
	case XT_BACKEND_STARVED:
		return xt_format(
			run, "was slow because it waited for %s, which itself waited for a CPU",
			xt_format_domain(run, verdict->who.host, backend ? backend->key : 0));
	case XT_DISK:
	case XT_NETWORK:
		return xt_why_format_device_wait(run, verdict);
	case XT_LOCK_HOLDER:
		return "was slow because one of its vCPUs was preempted while others spun, as for a lock";
	default:
		return "ran, but mostly inside Xen, which was handling its exits or hypercalls";
	}
}

/* The other causes that the trace cannot tell from a pause. */
static const char *format_other_readings(struct xtp_run *run, const struct xt_verdict *verdict)
{
	const struct xt_why_domain *domain = verdict->guest->domains;
	bool began_unseen = verdict->stall->is_open && verdict->stall->to < domain->clues.ran_until;
	bool may_be_io =
		!domain->clues.lacks_device_model && (!verdict->guest->has_exits || began_unseen);

	/* Only the collector says that a domain was stopped from outside. */
	if (verdict->stall->to >= domain->clues.ran_until &&
	    !run->api->describe(run, domain->who, "uuid"))
		return may_be_io ? ", or had stopped, or waited for a device model,"
				 : ", or had stopped,";
	return may_be_io ? ", or waited for a device model," : "";
}

static const char *format_stall(struct xtp_run *run, const struct xt_verdict *verdict)
{
	const struct xt_stall *stall = verdict->stall;
	const char *span = xt_format(run, "for %s%s at %s", stall->is_open ? "at least " : "",
				     xt_format_ticks(run, xt_stall_ticks(stall)),
				     xt_format_moment(run, verdict->who.host, stall->from));

	if (stall->cause == XT_PAUSED)
		return xt_format(run, "was paused%s %s", format_other_readings(run, verdict), span);
	if (xt_cause_is_device(stall->cause))
		return xt_format(run, "got no answer from %s %s",
				 xt_why_format_device(run, verdict), span);
	if (verdict->worst && verdict->steady_cause == stall->cause)
		return xt_format(run, "%s; at worst, %s", format_steady(run, verdict), span);
	return xt_format(run, "stalled %s: %s %s", span,
			 verdict->guest->vcpus > 1
				 ? xt_format(run, "its vCPU %u was", stall->who.vcpu)
				 : "it was",
			 xt_why_format_cause(stall->cause));
}

static const char *format_ending(struct xtp_run *run, const struct xt_verdict *verdict)
{
	static const char *const verbs[] = {
		[XT_POWERED_OFF] = "was shut down",
		[XT_REPLACED] = "was stopped",
		[XT_SUSPENDED] = "was suspended, to be saved or migrated,",
		[XT_REBOOTED] = "rebooted",
		[XT_SOFT_RESET] = "made a soft reset, as kexec and kdump do,",
		[XT_TRIPLE_FAULTED] = "rebooted by a triple fault",
		[XT_WATCHDOG] = "was stopped by its watchdog",
		[XT_CRASHED] = "crashed",
	};
	const struct xt_why_life *life = &verdict->life;
	const struct xt_why_domain *next = life->successor;
	bool has_moved = next && next->who.host != life->domain->who.host;
	const char *text = xt_format(
		run, "%s %s",
		has_moved && life->ending == XT_SUSPENDED ? "was migrated" : verbs[life->ending],
		life->has_time ? xt_format(run, "at %s",
					   xt_format_moment(run, verdict->who.host, life->time))
			       : "at a time that the trace does not show");

	if (life->domain->has_bug_check)
		text = xt_format(run, "%s, with Windows' bug check 0x%" PRIx64, text,
				 life->domain->bug_check[0]);
	if (xt_why_has_crash_verdict(run, life->domain, "suspected") &&
	    verdict->kind == XT_VERDICT_RESTARTED)
		text = xt_format(run, "%s, and may have crashed", text);
	if (next && life->has_time)
		text = xt_format(run, "%s, and was down for %s", text,
				 xt_format_ticks(run, life->down));
	return text;
}

/* Describe a loss that is too small for a verdict, but worth a mention; or NULL. */
static const char *format_lesser_loss(struct xtp_run *run, const struct xt_verdict *verdict)
{
	const struct xt_stall *stall = verdict->guest->stalls;
	enum xt_cause largest = XT_HOST_FULL;

	for (enum xt_cause cause = XT_HOST_FULL; cause < XT_ASLEEP; cause++)
		largest = verdict->causes[cause] > verdict->causes[largest] ? cause : largest;
	if (verdict->lost_share >= NEGLIGIBLE_SHARE)
		return xt_format(run, "a vCPU lost %.0f%% of the time, mostly %s",
				 100 * verdict->lost_share, xt_why_format_cause(largest));
	if (verdict->guest->stall_count &&
	    xt_stall_ticks(stall) >= xt_ticks_of_us(run->trace, 1000 * XT_STALL_MS / 2))
		return xt_format(run, "for %s at %s it was %s",
				 xt_format_ticks(run, xt_stall_ticks(stall)),
				 xt_format_moment(run, verdict->who.host, stall->from),
				 xt_why_format_cause(stall->cause));
	return NULL;
}

static const char *format_served(struct xtp_run *run, const struct xt_verdict *verdict)
{
	double asleep = (double)verdict->causes[XT_ASLEEP];
	double running = (double)verdict->states[XTP_RUNNING];
	const struct xt_why_account *busy = verdict->guest->accounts;
	const char *loss = format_lesser_loss(run, verdict);

	if (loss)
		return xt_format(run, "got most of the CPU time that it asked for, but %s", loss);
	while (busy && (double)busy->states[XTP_RUNNING] < BUSY_SHARE * (double)verdict->length)
		busy = busy->next;
	if (busy && running < BUSY_SHARE * (running + asleep))
		return xt_format(
			run,
			"got the CPU time that it asked for. Its vCPU %u was busy nearly all the time, while others slept",
			busy->number);
	if (running < BUSY_SHARE * (running + asleep))
		return xt_format(
			run,
			"got the CPU time that it asked for. It slept for %.0f%% of the time, and the trace does not show what it was waiting for",
			100 * asleep / (running + asleep));
	if (verdict->guest->vcpus < verdict->guest->domains->clues.vcpus ||
	    (double)verdict->causes[XT_NOT_KNOWN_WHY] >= NEGLIGIBLE_SHARE * (double)verdict->length)
		return "got the CPU time that it asked for, as far as the trace shows; some of its vCPUs' time is not known";
	return verdict->guest->has_exits
		       ? "got the CPU time that it asked for, and hardly slept. If it was slow, the cause is inside it"
		       : "got the CPU time that it asked for, and hardly slept. The trace does not show how much of that was Xen's work";
}

static const char *format_unknown(struct xtp_run *run, const struct xt_verdict *verdict)
{
	if (verdict->unexplained)
		return xt_format(
			run,
			"had its vCPU %u offline for at least %s at %s%s; the trace does not show whether that waited for its device model (qemu) or was %s",
			verdict->unexplained->who.vcpu,
			xt_format_ticks(run, xt_stall_ticks(verdict->unexplained)),
			xt_format_moment(run, verdict->who.host, verdict->unexplained->from),
			verdict->unexplained->is_open ? ", while others ran" : "",
			verdict->unexplained->is_open ? "unplugged" : "paused");
	if (verdict->vanished)
		return xt_format(
			run,
			"went offline at %s and did not come back; the trace does not show whether it was paused, shut down or crashed",
			xt_format_moment(run, verdict->who.host,
					 verdict->vanished->clues.ran_until));
	if (verdict->length &&
	    verdict->causes[XT_ABSENT] == verdict->length * verdict->guest->vcpus &&
	    verdict->guest->vcpus)
		return "was not running at this time";
	return "cannot be judged: the trace says too little of it";
}

const char *xt_why_format_verdict(struct xtp_run *run, const struct xt_verdict *verdict)
{
	const struct xt_why_domain *domain = verdict->guest->domains;
	bool is_of_all_time = verdict->kind < XT_VERDICT_RESTARTED &&
			      verdict->kind != XT_VERDICT_UNKNOWN && !verdict->stall;
	const char *text =
		"was asleep: it hardly asked for a CPU, and the trace does not show what it was waiting for";

	if (verdict->kind >= XT_VERDICT_RESTARTED)
		text = format_ending(run, verdict);
	else if (verdict->kind == XT_VERDICT_UNKNOWN)
		text = format_unknown(run, verdict);
	else if (verdict->stall)
		text = format_stall(run, verdict);
	else if (verdict->kind == XT_VERDICT_CAUSE)
		text = format_steady(run, verdict);
	else if (verdict->kind == XT_VERDICT_SERVED)
		text = format_served(run, verdict);
	if (!is_of_all_time && verdict->worst && verdict->kind != XT_VERDICT_UNKNOWN &&
	    (verdict->kind != XT_VERDICT_CAUSE || verdict->cause != verdict->steady_cause))
		text = xt_format(run, "%s. Besides, it spent %.0f%% of its time %s", text,
				 100 * xt_ratio(verdict->causes[verdict->steady_cause],
						verdict->length * verdict->guest->vcpus)
						 .real,
				 xt_why_format_cause(verdict->steady_cause));
	if (verdict->kind < XT_VERDICT_RESTARTED && verdict->life.ending && verdict->life.has_time)
		text = xt_format(run, "%s. It was shut down at %s", text,
				 xt_format_moment(run, verdict->who.host, verdict->life.time));
	else if (verdict->kind < XT_VERDICT_RESTARTED && domain &&
		 domain->absent_from > run->trace->from)
		text = xt_format(run, "%s. It was destroyed by %s", text,
				 xt_format_moment(run, verdict->who.host, domain->absent_from));
	struct xtp_who who =
		verdict->kind == XT_VERDICT_CRASHED ? verdict->life.domain->who : verdict->who;
	return xt_format(run, "%s %s.%s", xt_format_domain(run, who.host, who.domain), text,
			 is_of_all_time && verdict->known_share < WELL_KNOWN_SHARE
				 ? xt_format(run, " Only %.0f%% of its time is known.",
					     100 * verdict->known_share)
				 : "");
}

/* Options that narrow a command to the time around a moment. */
static const char *format_range(struct xtp_run *run, uint64_t time)
{
	uint64_t margin = xt_ticks_of_us(run->trace, 10 * 1000);
	uint64_t from = xt_excess(time, margin);

	if (!run->trace->khz)
		return xt_format(run, "--from %" PRIu64 "cycles --to %" PRIu64 "cycles", from,
				 time + margin);
	return xt_format(run, "--from %" PRIu64 "ms --to %" PRIu64 "ms", from / run->trace->khz,
			 (time + margin) / run->trace->khz + 1);
}

static const char *format_step_for_cause(struct xtp_run *run, const struct xt_verdict *verdict)
{
	const struct xt_why_part *backend = xt_why_find_largest(verdict->guest->lists[XT_BACKENDS]);
	unsigned int domain = verdict->who.domain;

	switch (verdict->cause) {
	case XT_HOST_FULL:
		return "`xentrail report summary FILE` shows which guests used the CPUs";
	case XT_PINNED:
		return xt_format(
			run,
			"`xentrail report pcpu FILE` shows the idle CPUs, and `xl vcpu-list %u` those that it may use",
			domain);
	case XT_SLOW_WAKING:
		return "`xentrail report latency FILE` shows the waits, and `xenpm get-cpuidle-states` how deeply CPUs sleep";
	case XT_CAPPED:
		return "`xl sched-credit2`, `xl sched-credit` or `xl sched-rtds` shows and changes its limit";
	case XT_PAUSED:
		return xt_format(
			run,
			"`xentrail dump %s FILE` shows what ran as it stopped; the toolstack's log says why",
			format_range(run, verdict->guest->stalls[0].from));
	case XT_BACKEND_STARVED:
		return xt_format(run, "`xentrail why %u FILE` says why its backend waited",
				 backend ? (unsigned int)backend->key : 0);
	case XT_DISK:
		return "`xentrail report disk FILE` shows every guest's disks, and what backs them";
	case XT_NETWORK:
		return "`xentrail report network FILE` shows every guest's interfaces; look for a rate limit, a full link, or one that is down";
	case XT_LOCK_HOLDER:
		return xt_format(
			run,
			"`xentrail report exits --filter 'domain == %u' FILE` shows where it spun",
			domain);
	default:
		return verdict->guest->has_exits
			       ? xt_format(
					 run,
					 "`xentrail report %s --filter 'domain == %u' FILE` shows what it asked for",
					 run->api->has_class(run, "hvm.entryexit")
						 ? "exits"
						 : "hypercall-latency",
					 domain)
			       : "`xentrail record -e sched.min,hvm NEW-FILE` records which devices it uses";
	}
}

void xt_why_report_next_step(struct xtp_run *run, const struct xt_verdict *verdict)
{
	const char *step = "`xentrail record -T 10s NEW-FILE` records all that this needs";

	if (verdict->kind >= XT_VERDICT_RESTARTED)
		step = verdict->life.has_time
			       ? xt_format(
					 run,
					 "`xentrail dump %s FILE` shows its last moments, and `xentrail info FILE` any logs",
					 format_range(run, verdict->life.time))
			       : "`xentrail info FILE` shows any logs";
	else if (verdict->kind == XT_VERDICT_CAUSE)
		step = format_step_for_cause(run, verdict);
	else if (verdict->kind == XT_VERDICT_SERVED && format_lesser_loss(run, verdict))
		step = xt_format(
			run,
			"`xentrail why %u --interval 1s FILE` shows whether that came in a burst",
			verdict->who.domain);
	else if (verdict->life.ending ||
		 (verdict->guest->domains && verdict->guest->domains->absent_from))
		step = "`xentrail report summary FILE` shows what else happened as it ended";
	else if (verdict->kind != XT_VERDICT_UNKNOWN)
		step = xt_format(
			run,
			"with an agent in it, `xentrail record --on %u --threads DIR` looks inside",
			verdict->who.domain);
	XT_SAY(run, "Next: %s.", step);
}
