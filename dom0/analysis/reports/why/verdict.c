/* From a guest's accounts to its verdict. */
#include <math.h>
#include <stdlib.h>

#include "dom0/analysis/reports/why/why.h"

/* Of one vCPU's time. A cause that takes less did not make the guest slow. */
#define NOTABLE_SHARE 0.1
/* Many a guest has requests outstanding for less, which nothing in it waits for. */
#define NOTABLE_DEVICE_SHARE 0.25
/* If less of the time is sampled, we judge as if so much were. */
#define MIN_SAMPLED_SHARE 0.5
/* A guest that wants less than this of one vCPU's time is asleep. */
#define AWAKE_SHARE 0.05
/* If less of a vCPU's time is known, we do not extrapolate to the rest. */
#define MIN_KNOWN_SHARE 0.05

enum {
	/* A scheduler's slot withholds the CPU repeatedly, whereas a long tasklet does so once. */
	MIN_WITHHELD_WAITS = 3,
	MIN_LENGTH_US = 100,
	WAITS_PER_SEEN_WAIT = 4,
};

static uint64_t sum_causes(const uint64_t causes[XT_CAUSES], enum xt_cause first,
			   enum xt_cause last)
{
	uint64_t sum = 0;

	for (enum xt_cause cause = first; cause <= last; cause++)
		sum += causes[cause];
	return sum;
}

static uint64_t sum_known(const uint64_t causes[XT_CAUSES])
{
	return sum_causes(causes, XT_OWN_WORK, XT_ASLEEP);
}

static void move_ticks(struct xt_why_account *account, enum xt_cause from, uint64_t ticks)
{
	ticks = xt_smaller(ticks, account->causes[from]);
	account->causes[from] -= ticks;
	account->causes[XT_CAPPED] += ticks;
}

/* Without RTDS's own records, a vCPU that got just its budget's share waited for more of it. */
static bool got_its_budget(struct xtp_run *run, struct xtp_who who,
			   const struct xt_why_account *account)
{
	double budget = strtod(run->api->describe(run, who, "budget_us") ?: "0", NULL);
	double period = strtod(run->api->describe(run, who, "period_us") ?: "0", NULL);
	double due = period > 0 ? budget / period * (double)sum_known(account->causes) : 0;
	double ran = (double)account->states[XTP_RUNNING];

	return ran > 0.85 * due && ran < 1.15 * due;
}

/* Some limits show only in the whole trace. */
static void settle_limits(struct xtp_run *run, struct xt_why_guest *guest)
{
	bool has_slot = guest->withheld_waits >= MIN_WITHHELD_WAITS;

	for (struct xt_why_account *account = guest->accounts; account; account = account->next) {
		bool has_budget = got_its_budget(run, guest->domains->who, account);

		for (enum xt_cause cause = XT_HOST_FULL; has_budget && cause <= XT_SLOW_WAKING;
		     cause++)
			move_ticks(account, cause, UINT64_MAX);
		move_ticks(account, XT_SLOW_WAKING, has_slot ? account->withheld : 0);
		for (struct xt_stall *stall = guest->stalls;
		     stall < guest->stalls + guest->stall_count; stall++) {
			if (stall->who.vcpu == account->number && stall->cause >= XT_HOST_FULL &&
			    stall->cause <= XT_SLOW_WAKING &&
			    (has_budget || (has_slot && stall->cause == XT_SLOW_WAKING)))
				stall->cause = XT_CAPPED;
		}
	}
}

/* A guest that made no request did not wait: only traffic such as broadcasts woke it. */
static void settle_backends(struct xt_why_guest *guest)
{
	size_t kept = 0;

	for (struct xt_why_account *account = guest->accounts; account && !guest->has_asked;
	     account = account->next) {
		account->causes[XT_ASLEEP] += account->causes[XT_BACKEND_STARVED];
		account->causes[XT_BACKEND_STARVED] = 0;
	}
	for (size_t i = 0; i < guest->stall_count; i++) {
		if (guest->has_asked || guest->stalls[i].cause != XT_BACKEND_STARVED)
			guest->stalls[kept++] = guest->stalls[i];
	}
	guest->stall_count = kept;
}

/* Each domain's stays cover the range, so a vCPU's absence is what its others leave of it. */
static void add_up(struct xt_verdict *verdict)
{
	for (struct xt_why_account *account = verdict->guest->accounts; account;
	     account = account->next) {
		uint64_t *causes = account->causes;
		uint64_t known = sum_known(causes);
		uint64_t left = xt_excess(verdict->length, known);
		uint64_t unknown = xt_excess(causes[XT_NOT_KNOWN_WHY], verdict->outside_ticks);
		uint64_t lost = sum_causes(causes, XT_HOST_FULL, XT_NETWORK);

		causes[XT_NOT_KNOWN_WHY] = xt_smaller(unknown, left);
		causes[XT_ABSENT] = left - causes[XT_NOT_KNOWN_WHY];
		for (enum xt_cause cause = 0; cause < XT_CAUSES; cause++)
			verdict->causes[cause] += causes[cause];
		for (size_t state = 0; state < XTP_STATES; state++)
			verdict->states[state] += account->states[state];

		verdict->known_share = fmax(verdict->known_share,
					    xt_ratio(known, known + causes[XT_NOT_KNOWN_WHY]).real);
		verdict->lost_share =
			fmax(verdict->lost_share, xt_ratio(lost, verdict->length).real);
	}
}

static void measure_host(struct xtp_run *run, struct xt_verdict *verdict)
{
	struct xt_why_host *host = &((struct xt_why *)run->state)->hosts[verdict->who.host];
	const struct xtp_host *told = run->trace->hosts[verdict->who.host];
	double busy = 0;
	double idle = 0;

	for (size_t i = 0; !host->is_measured && i < told->cpu_count; i++) {
		struct xt_cpu_use use = xt_turns_sum(&host->turns, told->cpus[i]);

		busy += (double)use.busy_ticks;
		idle += (double)use.idle_ticks;
		host->unseen_cpus += 2 * (use.busy_ticks + use.idle_ticks) < verdict->length;
		host->busy_share = xtp_share(busy, busy + idle);
	}
	host->is_measured = true;
	verdict->busy_share = host->busy_share;
	verdict->unseen_cpus = host->unseen_cpus;
}

/* The three kinds of wait for a CPU are added up, and the largest names the verdict. */
static uint64_t weigh(const uint64_t causes[XT_CAUSES], enum xt_cause cause)
{
	bool is_wait = cause >= XT_HOST_FULL && cause <= XT_SLOW_WAKING;

	return is_wait ? sum_causes(causes, XT_HOST_FULL, XT_SLOW_WAKING) : causes[cause];
}

static bool is_notable(const struct xt_verdict *verdict, const struct xt_why_account *account,
		       enum xt_cause cause)
{
	double known = (double)sum_known(account->causes);
	double ticks = (double)weigh(account->causes, cause);
	bool is_denial = cause == XT_HOST_FULL || cause == XT_PINNED || cause == XT_CAPPED;

	if (!account->causes[cause] ||
	    known < MIN_KNOWN_SHARE * (double)(verdict->length - account->causes[XT_ABSENT]))
		return false;
	if (cause == XT_IN_XEN && 2 * account->causes[XT_IN_XEN] < account->states[XTP_RUNNING])
		return false;
	if (xt_cause_is_device(cause)) {
		double sampled = fmax(xt_why_find_devices(verdict->guest, cause)->sampled_share,
				      MIN_SAMPLED_SHARE);

		return ticks >= NOTABLE_DEVICE_SHARE * sampled * known &&
		       (double)verdict->causes[cause] >
			       sampled * (double)verdict->states[XTP_RUNNING];
	}
	/* A guest that has little to do is slow, too, if it waits for longer than it works. */
	return ticks >= NOTABLE_SHARE * known ||
	       (is_denial && (double)account->causes[cause] >= AWAKE_SHARE * known &&
		account->causes[cause] > verdict->states[XTP_RUNNING]);
}

/*
 * vCPUs that had nothing to do sleep too, so a device counts only for the worst. And a starved
 * backend makes a request wait at more points than the two that the trace shows.
 */
static uint64_t weigh_device(const struct xt_verdict *verdict, const struct xt_why_account *worst,
			     enum xt_cause cause)
{
	return worst->causes[cause] /
	       (verdict->steady_cause == XT_BACKEND_STARVED ? WAITS_PER_SEEN_WAIT : 1);
}

static void find_steady_cause(struct xt_verdict *verdict)
{
	const uint64_t *all = verdict->causes;
	uint64_t best_weight = 0;

	for (enum xt_cause cause = XT_IN_XEN; cause < XT_ASLEEP; cause++) {
		const struct xt_why_account *worst = NULL;
		enum xt_cause best = verdict->steady_cause;

		for (const struct xt_why_account *account = verdict->guest->accounts; account;
		     account = account->next) {
			if (is_notable(verdict, account, cause) &&
			    (!worst || account->causes[cause] >= worst->causes[cause]))
				worst = account;
		}

		uint64_t weight = worst && xt_cause_is_device(cause)
					  ? weigh_device(verdict, worst, cause)
					  : weigh(all, cause);
		if (worst && (!verdict->worst || weight > best_weight ||
			      (weight == best_weight && all[cause] > all[best]))) {
			best_weight = weight;
			verdict->steady_cause = cause;
			verdict->worst = worst;
		}
	}
}

/* No cause was found. That is an answer only if little of the time is unknown. */
static enum xt_verdict_kind judge_untroubled(struct xtp_run *run, const struct xt_verdict *verdict)
{
	const struct xtp_host *host = run->trace->hosts[verdict->who.host];
	double awake = (double)verdict->states[XTP_RUNNING] + (double)verdict->states[XTP_RUNNABLE];
	uint64_t unknown = verdict->causes[XT_NOT_KNOWN_WHY];
	bool shows_only_running = host->lacks_cpus || !run->api->has_class(run, "sched.min");
	/* A vCPU that never leaves its CPU may have no record, like one that never runs. */
	bool may_hide_busy_vcpu = verdict->unseen_cpus && 2 * unknown > verdict->length;

	if (verdict->known_share < 0.5 || verdict->vanished || verdict->unexplained ||
	    may_hide_busy_vcpu ||
	    (shows_only_running && (double)unknown >= NOTABLE_SHARE * (double)verdict->length))
		return XT_VERDICT_UNKNOWN;

	uint64_t longest = 0;
	for (const struct xt_why_account *account = verdict->guest->accounts; account;
	     account = account->next)
		longest = xt_larger(longest, sum_known(account->causes));
	return awake < AWAKE_SHARE * (double)longest ? XT_VERDICT_ASLEEP : XT_VERDICT_SERVED;
}

static const struct xt_why_domain *find_vanished(struct xtp_run *run,
						 const struct xt_verdict *verdict)
{
	const struct xt_why_domain *domain = verdict->guest->domains;
	const struct xtp_host *host = run->trace->hosts[domain->who.host];

	return !verdict->life.ending && !domain->next && domain->went_offline &&
			       domain->is_out_of_sight && !domain->absent_from &&
			       domain->clues.ran_until +
					       xt_ticks_of_us(run->trace, 1000 * XT_STALL_MS) <
				       xt_smaller(host->whole_to, host->to) &&
			       !verdict->stall && !host->lacks_cpus
		       ? domain
		       : NULL;
}

/* The domain that was asked about, if it ran; or else the guest's last that did. */
static struct xtp_who choose_domain(struct xtp_run *run, const struct xt_why_guest *guest)
{
	const struct xt_why_domain *last = guest->domains;

	for (const struct xt_why_domain *domain = last; domain; domain = domain->next) {
		if (domain->has_run &&
		    xtp_domain_key(domain->who) == xtp_domain_key(run->trace->subject))
			return domain->who;
		last = domain->clues.ran_until > last->clues.ran_until ? domain : last;
	}
	return last ? last->who : run->trace->subject;
}

struct xt_verdict xt_why_judge(struct xtp_run *run, struct xt_why_guest *guest)
{
	struct xt_verdict verdict = { guest, choose_domain(run, guest), XT_VERDICT_UNKNOWN };

	verdict.length = xtp_host_ticks(run->trace, verdict.who.host);
	verdict.outside_ticks = xt_range_ticks(run->trace) - verdict.length;
	measure_host(run, &verdict);
	if (!guest->domains)
		return verdict;
	settle_limits(run, guest);
	settle_backends(guest);
	xt_why_settle_devices(run, guest);
	add_up(&verdict);
	if (verdict.length < xt_ticks_of_us(run->trace, MIN_LENGTH_US))
		return verdict;
	find_steady_cause(&verdict);
	verdict.life = xt_why_find_life(run, guest);
	if (guest->stall_count && xt_is_stall(run->trace, xt_stall_ticks(guest->stalls)))
		verdict.stall = &guest->stalls[0];
	if (xt_is_stall(run->trace, guest->unexplained.to - guest->unexplained.from))
		verdict.unexplained = &guest->unexplained;
	verdict.vanished = find_vanished(run, &verdict);
	verdict.cause = verdict.stall ? verdict.stall->cause : verdict.steady_cause;

	if (verdict.life.ending >= XT_WATCHDOG)
		verdict.kind = XT_VERDICT_CRASHED;
	else if (verdict.life.ending >= XT_REPLACED)
		verdict.kind = XT_VERDICT_RESTARTED;
	else if (verdict.stall || (verdict.worst && !verdict.vanished))
		verdict.kind = XT_VERDICT_CAUSE;
	else
		verdict.kind = judge_untroubled(run, &verdict);
	return verdict;
}

const char *xt_verdict_word(const struct xt_verdict *verdict)
{
	static const char *const words[] = {
		[XT_VERDICT_ASLEEP] = "asleep",	  [XT_VERDICT_SERVED] = "served",
		[XT_VERDICT_UNKNOWN] = "unknown", [XT_VERDICT_RESTARTED] = "restarted",
		[XT_VERDICT_CRASHED] = "crashed",
	};

	return words[verdict->kind] ?: xt_cause_word(verdict->cause);
}
