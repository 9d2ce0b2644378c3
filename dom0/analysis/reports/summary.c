/* `summary`: one screen about a trace, made mostly from other reports' tables. */
#include <stdio.h>
#include <string.h>

#include "dom0/analysis/reports/cached_map.h"
#include "dom0/analysis/reports/cautions.h"
#include "dom0/analysis/reports/offline.h"
#include "dom0/analysis/reports/phrases.h"
#include "dom0/analysis/reports/worst.h"

enum {
	WORST_WAITS = 3,
	MAX_CHANGES = 1000,
	CHANGES_IN_TEXT = 6,
	MAX_STALLS = 20,
	STALLS_IN_TEXT = 5,
};

enum want {
	WANT_CREATE,
	WANT_DESTROY,
	WANT_SHUTDOWN,
};

struct lifecycle_change {
	uint64_t time;
	struct xtp_who who;
	char what[48];
};

struct summary {
	struct lifecycle_change changes[MAX_CHANGES];
	uint64_t change_count;
	uint64_t long_silences;
	struct xt_silence longest;
	struct xt_cached_map domains;
	struct xt_stall stalls[MAX_STALLS];
	size_t stall_count;
};

struct domain {
	bool is_read;
	struct xt_domain_clues clues;
};

static const struct xtp_want wants[] = {
	[WANT_CREATE] = { "dom0op.domain_create", { "domain" } },
	[WANT_DESTROY] = { "dom0op.domain_destroy", { "domain" } },
	[WANT_SHUTDOWN] = { "sched.shutdown", { "domain", "reason" } },
	{ 0 },
};

static const struct xtp_column host_columns[] = {
	{ "busy_share", XTP_SHARE, XTP_COMPARED },
	{ "cpu_count", XTP_COUNT, 0 },
	{ 0 },
};

static const struct xtp_column domains_columns[] = {
	{ "domain", XTP_DOMAIN, XTP_KEY },	{ "vcpus", XTP_COUNT, 0 },
	{ "running", XTP_DURATION, XTP_RANKS }, { "host_share", XTP_SHARE, XTP_COMPARED },
	{ "runnable", XTP_DURATION, 0 },	{ "waited_share", XTP_SHARE, XTP_COMPARED },
	{ "offline_share", XTP_SHARE, 0 },	{ 0 },
};

static const struct xtp_column lifecycle_columns[] = {
	{ "time", XTP_TIME, 0 },
	{ "domain", XTP_DOMAIN, 0 },
	{ "what", XTP_TEXT, 0 },
	{ 0 },
};

static void begin(struct xtp_run *run)
{
	xt_cached_map_begin(run, &((struct summary *)run->state)->domains, sizeof(struct domain),
			    XT_REPORT_MAX_VCPUS);
}

static void on_stay(struct xtp_run *run, const struct xtp_stay *stay)
{
	struct summary *state = run->state;
	bool is_long = (stay->state == XTP_RUNNABLE || stay->state == XTP_OFFLINE) &&
		       xt_is_stall(run->trace, stay->to - stay->from);
	struct domain *domain =
		stay->who.domain < XTP_IDLE && (is_long || stay->state == XTP_RUNNING)
			? xt_cached_map_find(run, &state->domains, xtp_domain_key(stay->who), 0)
			: NULL;

	if (domain && !domain->is_read)
		*domain = (struct domain){ true, xt_domain_clues_read(run, stay->who) };
	if (domain && !is_long)
		xt_domain_clues_follow(&domain->clues, run->trace, stay);
	if (!domain || !is_long || !run->api->is_chosen(run, stay->who))
		return;

	/* Only `why` separates the causes of a wait. Here XT_HOST_FULL stands for any of them. */
	const struct xt_stall stall = {
		stay->from,
		stay->to,
		stay->who,
		stay->state == XTP_RUNNABLE ? XT_HOST_FULL
					    : xt_offline_cause(run->trace, stay, &domain->clues,
							       &(struct xt_stay_clues){ 0 }),
		stay->after == XTP_UNKNOWN,
	};
	if (stall.cause < XT_ASLEEP)
		state->stall_count =
			xt_stalls_offer(state->stalls, state->stall_count, MAX_STALLS, &stall);
}

static void on_event(struct xtp_run *run, const struct xtp_event *event)
{
	struct summary *state = run->state;

	if (!(event->present & 1) || event->values[0] >= XTP_IDLE ||
	    state->change_count++ >= MAX_CHANGES)
		return;

	struct lifecycle_change *change = &state->changes[state->change_count - 1];
	change->time = event->time;
	change->who = (struct xtp_who){ event->running.host, event->values[0], 0 };
	if (event->want == WANT_SHUTDOWN)
		snprintf(change->what, sizeof(change->what), "shut down (%s)",
			 run->api->label(run, 1) ?: "unknown reason");
	else
		snprintf(change->what, sizeof(change->what), "%s",
			 event->want == WANT_CREATE ? "was created" : "was destroyed");
}

static void on_silence(struct xtp_run *run, uint16_t host, uint64_t from, uint64_t to)
{
	struct summary *state = run->state;

	(void)host;
	if (!xt_is_stall(run->trace, to - from))
		return;
	state->long_silences++;
	if (to - from > state->longest.to - state->longest.from)
		state->longest = (struct xt_silence){ from, to };
}

static void report_host(struct xtp_run *run)
{
	const struct xtp_api *api = run->api;
	const struct xtp_trace *trace = run->trace;
	struct xtp_cell busy = api->cell(api->find_table(run, "pcpu", "host"), 0, "busy_share");
	size_t cpus = api->count_rows(api->find_table(run, "pcpu", "cpus"));
	const char *length = xt_format_ticks(run, xt_range_ticks(trace));

	XT_ADD_ROW(run, xt_add_table(run, "host", NULL, XTP_FACTS, host_columns), busy,
		   xtp_number(cpus));
	if (busy.is_known)
		XT_SAY(run, "Over %s, %zu CPU%s %.0f%% busy.", length, cpus,
		       cpus == 1 ? " was" : "s were", 100 * busy.real);
	else
		XT_SAY(run, "Over %s, nothing says how busy the CPUs were.", length);
}

static void report_domains(struct xtp_run *run)
{
	const struct xtp_api *api = run->api;
	const struct xtp_table *all = api->find_table(run, "runstate", "domains");
	struct xtp_table *table = xt_add_table(run, "domains", "", XTP_ROWS, domains_columns);

	for (size_t i = 0; i < api->count_rows(all); i++) {
		struct xtp_cell domain = api->cell(all, i, "domain");

		XT_ADD_ROW(run, table, domain, api->cell(all, i, "vcpu_count"),
			   xtp_number(api->cell(all, i, "running").number),
			   xtp_share(api->cell(all, i, "cpus_used").real,
				     run->trace->hosts[domain.who.host]->cpu_count),
			   xtp_number(api->cell(all, i, "runnable").number),
			   api->cell(all, i, "waited_share"), api->cell(all, i, "offline_share"));
	}
}

static const char *format_stall(struct xtp_run *run, const struct xt_stall *stall)
{
	if (stall->cause == XT_PAUSED)
		return xt_domain_clues_read(run, stall->who).lacks_device_model
			       ? "was paused"
			       : "was paused, or waited for a device model,";
	return stall->cause == XT_CAPPED	 ? "was held back by a cap"
	       : stall->cause == XT_DEVICE_MODEL ? "waited for its device model"
						 : "waited for a CPU";
}

static void report_stalls(struct xtp_run *run)
{
	const struct summary *state = run->state;
	struct xtp_table *table = xt_stalls_add_table(run);

	for (size_t i = 0; i < state->stall_count; i++) {
		const struct xt_stall *stall = &state->stalls[i];

		xt_stalls_add_row(run, table, stall,
				  stall->cause == XT_HOST_FULL ? "cpu-wait"
							       : xt_cause_word(stall->cause));
		if (i < STALLS_IN_TEXT)
			XT_SAY(run, "At %s, %s %s for %s%s.",
			       xt_format_moment(run, stall->who.host, stall->from),
			       xt_format_domain(run, stall->who.host, stall->who.domain),
			       format_stall(run, stall), stall->is_open ? "at least " : "",
			       xt_format_ticks(run, xt_stall_ticks(stall)));
	}
	if (state->stall_count > STALLS_IN_TEXT)
		XT_SAY(run, "There are more stalls; `xentrail why FILE` has each guest's worst.");
}

/* Returns whether the host was silent during one of them that is long enough to be a stall. */
static bool report_waits(struct xtp_run *run)
{
	static const char *const keys[] = { "domain", "vcpu", "start",	     "duration",
					    "after",  "cpu",  "host_silent", "at_least" };
	const struct xtp_table *all = run->api->find_table(run, "latency", "worst_waits");
	struct xtp_table *table = xt_worst_add_table(run, "The worst waits for a CPU");
	bool was_silent = false;

	for (size_t i = 0; i < run->api->count_rows(all) && i < WORST_WAITS; i++) {
		struct xtp_cell row[sizeof(keys) / sizeof(*keys)];

		for (size_t k = 0; k < sizeof(keys) / sizeof(*keys); k++)
			row[k] = run->api->cell(all, i, keys[k]);
		run->api->add_row(table, row);
		was_silent |= run->api->cell(all, i, "host_silent").number &&
			      xt_is_stall(run->trace, run->api->cell(all, i, "duration").number);
	}
	return was_silent;
}

static void report_lifecycle(struct xtp_run *run)
{
	const struct xtp_api *api = run->api;
	const struct summary *state = run->state;
	struct xtp_table *table = xt_add_table(run, "lifecycle", NULL, XTP_ROWS, lifecycle_columns);

	for (size_t i = 0; i < state->change_count && i < MAX_CHANGES; i++) {
		const struct lifecycle_change *change = &state->changes[i];
		const struct xtp_cell row[] = { xtp_number(change->time), xtp_domain(change->who),
						xtp_text(change->what) };

		api->add_row(table, row);
		if (i < CHANGES_IN_TEXT)
			XT_SAY(run, "At %s, %s %s.", api->spell(run, XTP_TIME, row[0]),
			       api->spell(run, XTP_DOMAIN, row[1]), change->what);
	}
	if (state->change_count > CHANGES_IN_TEXT)
		XT_SAY(run, "There are %s more such events; `xentrail dump` has them.",
		       xt_format_number(run, state->change_count - CHANGES_IN_TEXT));
}

static void caution_of_classes(struct xt_cautions *cautions)
{
	static const char *const classes[] = { "sched.min", "sched.verbose", "hvm",
					       "pv",	    "mem",	     "hw" };
	struct xtp_run *run = cautions->run;
	char absent[128] = "";

	for (size_t i = 0; i < sizeof(classes) / sizeof(*classes); i++) {
		size_t len = strlen(absent);

		if (!run->api->has_class(run, classes[i]))
			snprintf(absent + len, sizeof(absent) - len, "%s%s", len ? ", " : "",
				 classes[i]);
	}
	if (*absent)
		xt_caution(cautions, "absent-classes",
			   "No events of these classes were traced, or none happened: %s.", absent);
}

static void report(struct xtp_run *run)
{
	const struct xtp_api *api = run->api;
	const struct summary *state = run->state;

	report_host(run);
	report_domains(run);

	bool was_silent = report_waits(run);
	report_stalls(run);
	report_lifecycle(run);

	struct xt_cautions cautions = xt_cautions_begin(run);
	struct xtp_cell known = api->cell(api->find_table(run, "pcpu", "host"), 0, "known_share");
	if (known.real > 0 && known.real < 0.99)
		xt_caution(&cautions, "unknown-time",
			   "Who ran is known for only %.0f%% of the CPUs' time.", 100 * known.real);
	if (was_silent)
		xt_caution(
			&cautions, "silent-wait",
			"No CPU logged anything during a worst wait, so the whole host may have stalled.");
	if (state->long_silences)
		xt_caution(
			&cautions, "silence",
			"No CPU logged anything for %s from %s, the longest of %s such stretches.",
			xt_format_ticks(run, state->longest.to - state->longest.from),
			api->spell(run, XTP_TIME, xtp_number(state->longest.from)),
			xt_format_number(run, state->long_silences));
	caution_of_classes(&cautions);
}

const struct xtp_plugin xt_report_summary = {
	XT_REPORT("summary", struct summary),
	.summary = "one screen: load, each guest's share, the worst waits, stalls, and cautions",
	.needs = (const char *const[]){ "runstate", "pcpu", "latency", NULL },
	.wants = wants,
	.begin = begin,
	.event = on_event,
	.stay = on_stay,
	.silence = on_silence,
	.report = report,
};
