/* `why`: the verdict on one guest. docs/reports.md has the rules by which it is reached. */
#include <stdlib.h>

#include "dom0/analysis/reports/blame.h"
#include "dom0/analysis/reports/cautions.h"
#include "dom0/analysis/reports/waiters.h"
#include "dom0/analysis/reports/worst.h"

/* Below this share, neither waiting nor being offline is what slowed a guest. */
#define NOTABLE_SHARE 0.1
/* A guest that wants less than this of its vCPUs' time is asleep. */
#define AWAKE_SHARE 0.05

enum {
	HOLDERS_IN_TEXT = 3,
	WAITS_IN_TEXT = 3,
	/* A cap takes a guest offline in every period of the scheduler, and a pause does so once.
	 */
	CAP_LEAST_STOPS = 8,
};

enum verdict {
	UNKNOWN,
	ASLEEP,
	CAPPED,
	PAUSED,
	PINNED,
	HOST_FULL,
	SLOW_WAKING,
	SERVED,
};

struct why {
	struct xt_blame blame;
	struct xt_worst worst;
	struct xt_silence silence;
	uint64_t stops;
};

/* What the other reports say of the subject. */
struct figures {
	uint64_t vcpus;
	uint64_t ticks[XTP_STATES];
	uint64_t length;	    /* of its host's part of the range */
	uint64_t unheld_ticks;	    /* of the host's CPUs, for which nobody is known to have run */
	uint64_t all_offline_ticks; /* at most so long, all its vCPUs were offline at once */
	struct xtp_cell waited_share;
	struct xtp_cell offline_share;
	struct xtp_cell busy_share;
	struct xtp_cell beside_idle_share;
};

static const struct xtp_layout facts_layout = {
	"facts",
	NULL,
	XTP_FACTS,
	(const struct xtp_column[]){
		{ "domain", XTP_DOMAIN, 0 },
		{ "verdict", XTP_TEXT, 0 },
		{ "running", XTP_DURATION, 0 },
		{ "runnable", XTP_DURATION, 0 },
		{ "blocked", XTP_DURATION, 0 },
		{ "offline", XTP_DURATION, 0 },
		{ "unknown", XTP_DURATION, 0 },
		{ "waited_share", XTP_SHARE, 0 },
		{ "offline_share", XTP_SHARE, 0 },
		{ "host_busy_share", XTP_SHARE, 0 },
		{ "beside_idle_share", XTP_SHARE, 0 },
		{ 0 },
	},
};

static const struct xtp_layout holders_layout = {
	"ran_instead",
	NULL,
	XTP_ROWS,
	(const struct xtp_column[]){
		{ "domain", XTP_DOMAIN, 0 }, { "share", XTP_SHARE, XTP_RANKS }, { 0 } },
};

static void begin(struct xtp_run *run)
{
	struct why *state = run->state;

	if (run->trace->subject.domain == XTP_NOBODY)
		run->api->fail(run, "usage",
			       "this report is about one guest; write `xentrail why DOMAIN FILE`");
	xt_blame_begin(&state->blame, run);
}

static void hear_silence(struct xtp_run *run, uint16_t host, uint64_t from, uint64_t to)
{
	struct why *state = run->state;

	if (host == run->trace->subject.host)
		state->silence = (struct xt_silence){ from, to };
}

static void hear_stay(struct xtp_run *run, const struct xtp_stay *stay)
{
	struct why *state = run->state;
	struct xtp_who subject = run->trace->subject;

	if (stay->who.host != subject.host)
		return;
	xt_blame_watch(&state->blame, run, stay);
	if (stay->who.domain != subject.domain ||
	    (run->trace->has_filter && !run->api->is_chosen(run, stay->who)))
		return;
	state->stops += stay->state == XTP_OFFLINE;
	xt_blame_follow(&state->blame, run, stay);
	if (stay->state == XTP_RUNNABLE)
		xt_worst_offer(&state->worst, stay, &state->silence);
}

static void measure_host(struct xtp_run *run, struct figures *figures)
{
	const struct xtp_table *cpus = run->api->find_table(run, "pcpu", "cpus");
	double busy = 0;
	double idle = 0;

	figures->length = xtp_host_ticks(run->trace, run->trace->subject.host);
	for (size_t i = 0; i < run->api->count_rows(cpus); i++) {
		if (run->api->cell(cpus, i, "host").who.host != run->trace->subject.host)
			continue;

		uint64_t busy_ticks = run->api->cell(cpus, i, "busy").number;
		uint64_t idle_ticks = run->api->cell(cpus, i, "idle").number;
		busy += (double)busy_ticks;
		idle += (double)idle_ticks;
		if (busy_ticks + idle_ticks < figures->length)
			figures->unheld_ticks += figures->length - busy_ticks - idle_ticks;
	}
	figures->busy_share = xtp_share(busy, busy + idle);
}

static void measure_pauses(struct xtp_run *run, struct figures *figures)
{
	const struct xtp_api *api = run->api;
	const struct xtp_table *vcpus = api->find_table(run, "runstate", "vcpus");

	figures->all_offline_ticks = figures->ticks[XTP_OFFLINE];
	for (size_t i = 0; i < api->count_rows(vcpus); i++) {
		uint64_t ticks = api->cell(vcpus, i, "offline").number;
		bool is_named =
			api->cell(vcpus, i, "unknown").number < run->trace->to - run->trace->from;

		if (is_named && ticks < figures->all_offline_ticks &&
		    xtp_domain_key(api->cell(vcpus, i, "domain").who) ==
			    xtp_domain_key(run->trace->subject))
			figures->all_offline_ticks = ticks;
	}
}

static struct figures gather(struct xtp_run *run)
{
	static const char *const keys[XTP_STATES] = { "running", "runnable", "blocked", "offline",
						      "unknown" };
	const struct xtp_api *api = run->api;
	const struct why *state = run->state;
	const struct xtp_table *domains = api->find_table(run, "runstate", "domains");
	struct figures figures = { .beside_idle_share = xtp_share((double)state->blame.beside_idle,
								  (double)state->blame.waited) };

	for (size_t i = 0; i < api->count_rows(domains); i++) {
		if (xtp_domain_key(api->cell(domains, i, "domain").who) !=
		    xtp_domain_key(run->trace->subject))
			continue;
		figures.vcpus = api->cell(domains, i, "vcpu_count").number;
		figures.waited_share = api->cell(domains, i, "waited_share");
		figures.offline_share = api->cell(domains, i, "offline_share");
		for (size_t k = 0; k < XTP_STATES; k++)
			figures.ticks[k] = api->cell(domains, i, keys[k]).number;
	}
	measure_host(run, &figures);
	measure_pauses(run, &figures);
	return figures;
}

static const char *describe(struct xtp_run *run, const char *key)
{
	return run->api->describe(run, run->trace->subject, key);
}

static bool has_cap(struct xtp_run *run)
{
	return strtoul(describe(run, "cap") ?: "0", NULL, 10);
}

/* One that never leaves its CPU has no runstate record, and looks like one that never gets any. */
static bool may_hide_a_busy_vcpu(const struct xtp_run *run, const struct figures *figures)
{
	uint64_t outside = figures->vcpus * (run->trace->to - run->trace->from - figures->length);

	return figures->ticks[XTP_UNKNOWN] > outside + figures->length / 2 &&
	       figures->unheld_ticks > figures->length / 2;
}

static enum verdict judge(struct xtp_run *run, const struct figures *figures)
{
	struct why *state = run->state;
	const uint64_t *ticks = figures->ticks;
	double online = (double)ticks[XTP_RUNNING] + (double)ticks[XTP_RUNNABLE];
	double wanted = online + (double)ticks[XTP_OFFLINE];
	double paused = (double)figures->all_offline_ticks * (double)figures->vcpus;
	double length = (double)figures->length;
	const uint64_t *behind_idle = run->api->find(state->blame.holders, XTP_IDLE, 0);

	if (!figures->length || wanted + (double)ticks[XTP_BLOCKED] < length / 2)
		return UNKNOWN;
	if (wanted >= AWAKE_SHARE * length && figures->offline_share.real >= NOTABLE_SHARE &&
	    ticks[XTP_OFFLINE] >= ticks[XTP_RUNNABLE]) {
		if (has_cap(run) || state->stops >= CAP_LEAST_STOPS * figures->vcpus)
			return CAPPED;
		if (paused >= NOTABLE_SHARE * wanted)
			return PAUSED;
	}
	/* A guest with one busy thread is awake, however many vCPUs it has. */
	if (online < AWAKE_SHARE * length)
		return may_hide_a_busy_vcpu(run, figures) ? UNKNOWN : ASLEEP;
	if (figures->waited_share.real < NOTABLE_SHARE)
		return may_hide_a_busy_vcpu(run, figures) ? UNKNOWN : SERVED;
	if (behind_idle && 2 * *behind_idle > state->blame.waited)
		return SLOW_WAKING;
	return figures->beside_idle_share.real > 0.5 ? PINNED : HOST_FULL;
}

static void say_verdict(struct xtp_run *run, enum verdict verdict)
{
	static const char *const sentences[] = {
		[UNKNOWN] = "cannot be judged: the trace says too little of it.",
		[ASLEEP] =
			"was asleep: it hardly asked for a CPU. Look inside it, or at what it waits for.",
		[CAPPED] = "was held back by a cap: Xen kept taking it offline.",
		[PAUSED] = "was paused, or waited for its device model: it was offline.",
		[PINNED] = "was pinned to busy CPUs: it waited while others were idle.",
		[HOST_FULL] =
			"was slow because the host was full: it waited while every CPU was busy.",
		[SLOW_WAKING] = "waited mostly for idle CPUs to wake up, and not for other guests.",
		[SERVED] =
			"got the CPU time that it asked for. If it was slow, the cause is inside it.",
	};
	const struct xtp_api *api = run->api;

	api->say(run, "%s %s", api->spell(run, XTP_DOMAIN, xtp_domain(run->trace->subject)),
		 sentences[verdict]);
	if (verdict == CAPPED && has_cap(run))
		api->say(run, "Its cap is %s%% of a CPU.", describe(run, "cap"));
	if (verdict == PINNED && describe(run, "affinity"))
		api->say(run, "Its affinity is %s, in the pool %s.", describe(run, "affinity"),
			 describe(run, "pool_name") ?: "that it was in");
}

static const char *spell_ticks(struct xtp_run *run, uint64_t ticks)
{
	return run->api->spell(run, XTP_DURATION, xtp_number(ticks));
}

static void say_figures(struct xtp_run *run, const struct figures *figures)
{
	const struct xtp_api *api = run->api;
	const uint64_t *ticks = figures->ticks;

	api->say(run, "%s", "");
	api->say(run, "In %s, its %s vCPU%s ran for %s and slept for %s.",
		 spell_ticks(run, figures->length),
		 api->spell(run, XTP_COUNT, xtp_number(figures->vcpus)),
		 figures->vcpus == 1 ? "" : "s", spell_ticks(run, ticks[XTP_RUNNING]),
		 spell_ticks(run, ticks[XTP_BLOCKED]));
	if (figures->waited_share.is_known)
		api->say(run, "It waited for %s: %s of the time that it wanted a CPU.",
			 spell_ticks(run, ticks[XTP_RUNNABLE]),
			 api->spell(run, XTP_SHARE, figures->waited_share));
	if (ticks[XTP_OFFLINE])
		api->say(run, "It was offline for %s: %s of the time that it was not asleep.",
			 spell_ticks(run, ticks[XTP_OFFLINE]),
			 api->spell(run, XTP_SHARE, figures->offline_share));
	if (figures->busy_share.is_known)
		api->say(run, "The host was %.0f%% busy.", 100 * figures->busy_share.real);
	if (figures->beside_idle_share.real >= 0.005)
		api->say(run,
			 "For %.0f%% of its waiting, its CPU was taken while another was idle.",
			 100 * figures->beside_idle_share.real);
}

static void report_holders(struct xtp_run *run, uint64_t waited)
{
	const struct xtp_api *api = run->api;
	struct why *state = run->state;
	struct xtp_table *table = api->add_table(run, &holders_layout);
	struct xtp_cell first[HOLDERS_IN_TEXT + 1] = { 0 };
	const uint64_t *ticks;
	uint64_t keys[2];

	for (size_t i = 0; (ticks = api->entry(state->blame.holders, i, keys)); i++) {
		struct xtp_cell share = xtp_share((double)*ticks, (double)waited);
		size_t place = HOLDERS_IN_TEXT;

		share.who = (struct xtp_who){ run->trace->subject.host, keys[0], 0 };
		if (*ticks)
			api->add_row(table, (struct xtp_cell[]){ xtp_domain(share.who), share });
		for (; place && first[place - 1].real < share.real; place--)
			first[place] = first[place - 1];
		first[place] = share;
	}
	for (size_t i = 0; i < HOLDERS_IN_TEXT && first[i].real >= 0.005; i++) {
		uint16_t domain = first[i].who.domain;

		if (!i)
			api->say(run, "While it waited, the CPU that it then got was held by:");
		api->say(run, "  %3.0f%%  %s", 100 * first[i].real,
			 domain == run->trace->subject.domain ? "its own other vCPUs"
			 : domain == XTP_IDLE
				 ? "nobody: it was idle, or waking up"
				 : api->spell(run, XTP_DOMAIN, xtp_domain(first[i].who)));
	}
}

static void report_waits(struct xtp_run *run)
{
	const struct why *state = run->state;
	struct xtp_table *table = xt_worst_add_table(run, NULL);

	for (size_t i = 0; i < state->worst.count; i++) {
		const struct xtp_stay *wait = &state->worst.waits[i].stay;
		const char *cause = xt_wait_cause(wait->before);

		xt_worst_add_row(run, table, &state->worst.waits[i]);
		if (!i)
			run->api->say(run, "Its worst waits:");
		if (i < WAITS_IN_TEXT)
			run->api->say(run, "  %s%s, vCPU %u, at %s%s%s",
				      xt_is_whole_wait(wait) ? "" : "at least ",
				      spell_ticks(run, wait->to - wait->began), wait->who.vcpu,
				      run->api->spell(run, XTP_TIME, xtp_number(wait->began)),
				      cause ? ", after " : "", cause ?: "");
	}
}

static void report_cautions(struct xtp_run *run, const struct figures *figures)
{
	const struct why *state = run->state;
	struct xt_cautions cautions = xt_cautions_begin(run);
	double all = (double)figures->length * (double)figures->vcpus;
	double unknown = all;

	for (size_t i = 0; i < XTP_UNKNOWN; i++)
		unknown -= (double)figures->ticks[i];
	if (unknown >= NOTABLE_SHARE * all && all > 0)
		xt_caution(
			&cautions, "unknown-time",
			"Its state is unknown for %.0f%% of its vCPUs' time. Xen logs only changes.",
			100 * unknown / all);
	else if (figures->unheld_ticks > figures->length / 2)
		xt_caution(
			&cautions, "unknown-holder",
			"Who held some CPUs is not known. A vCPU that never left one is not counted.");
	if (state->worst.count && state->worst.waits[0].was_silent)
		xt_caution(
			&cautions, "silent-wait",
			"No CPU logged anything during the worst wait, so the whole host may have stalled.");
}

static void report(struct xtp_run *run)
{
	static const char *const words[] = {
		[UNKNOWN] = "unknown",	       [ASLEEP] = "asleep", [CAPPED] = "capped",
		[PAUSED] = "paused",	       [PINNED] = "pinned", [HOST_FULL] = "host-full",
		[SLOW_WAKING] = "slow-waking", [SERVED] = "served",
	};

	xt_blame_finish(&((struct why *)run->state)->blame, run);

	struct figures figures = gather(run);
	const uint64_t *ticks = figures.ticks;

	if (!figures.vcpus && !run->trace->is_interval) {
		run->api->fail(
			run, "no-such-domain",
			"no runstate record names domain %u; `xentrail report runstate` lists those that some do",
			run->trace->subject.domain);
		return;
	}

	enum verdict verdict = judge(run, &figures);
	run->api->add_row(run->api->add_table(run, &facts_layout),
			  (struct xtp_cell[]){
				  xtp_domain(run->trace->subject), xtp_text(words[verdict]),
				  xtp_number(ticks[XTP_RUNNING]), xtp_number(ticks[XTP_RUNNABLE]),
				  xtp_number(ticks[XTP_BLOCKED]), xtp_number(ticks[XTP_OFFLINE]),
				  xtp_number(ticks[XTP_UNKNOWN]), figures.waited_share,
				  figures.offline_share, figures.busy_share,
				  figures.beside_idle_share });
	say_verdict(run, verdict);
	say_figures(run, &figures);
	report_holders(run, ticks[XTP_RUNNABLE]);
	xt_waiters_report(run, ticks[XTP_RUNNABLE]);
	report_waits(run);
	report_cautions(run, &figures);
}

const struct xtp_plugin xt_report_why = {
	XT_REPORT("why", struct why),
	.summary = "why one guest was slow; run it as `xentrail why DOMAIN FILE`",
	.needs = (const char *const[]){ "runstate", "pcpu", "threads", NULL },
	.begin = begin,
	.stay = hear_stay,
	.silence = hear_silence,
	.report = report,
};
