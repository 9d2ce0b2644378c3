/* The plugin: the tables of an answer about one guest, or a line for each. */
#include "dom0/analysis/reports/why/why.h"

#include <inttypes.h>
#include <stdlib.h>

#define MAX_UNMENTIONED_SHARE 0.1

enum {
	HOLDERS_IN_TEXT = 3,
	STALLS_IN_TEXT = 3,
	/* A vCPU is singled out if it lost this many times the mean. */
	WORST_PER_MEAN = 2,
};

static const struct xtp_column facts_columns[] = {
	{ "domain", XTP_DOMAIN, 0 },
	{ "verdict", XTP_TEXT, 0 },
	XT_STATE_COLUMNS(0),
	{ "waited_share", XTP_SHARE, 0 },
	{ "offline_share", XTP_SHARE, 0 },
	{ "host_busy_share", XTP_SHARE, 0 },
	{ "beside_idle_share", XTP_SHARE, 0 },
	{ "vcpu_count", XTP_COUNT, 0 },
	{ "stopped", XTP_TIME, 0 },
	{ "down", XTP_DURATION, 0 },
	{ 0 },
};

static const struct xtp_column causes_columns[] = {
	{ "cause", XTP_TEXT, XTP_KEY },
	{ "duration", XTP_DURATION, XTP_RANKS },
	{ "share", XTP_SHARE, 0 },
	{ "worst_vcpu", XTP_ID, 0 },
	{ "worst_vcpu_share", XTP_SHARE, 0 },
	{ 0 },
};

static const struct xtp_column holders_columns[] = {
	{ "domain", XTP_DOMAIN, 0 },
	{ "share", XTP_SHARE, XTP_RANKS },
	{ 0 },
};

static const struct xtp_column not_examined_columns[] = {
	{ "what", XTP_TEXT, 0 },
	{ 0 },
};

static const struct xtp_column guests_columns[] = {
	{ "domain", XTP_DOMAIN, XTP_KEY }, { "verdict", XTP_TEXT, 0 },
	{ "lost_share", XTP_SHARE, 0 },	   { "longest_stall", XTP_DURATION, 0 },
	{ "summary", XTP_TEXT, 0 },	   { 0 },
};

static void on_silence(struct xtp_run *run, uint16_t host, uint64_t from, uint64_t to)
{
	struct xt_why *why = run->state;

	if (why->hosts)
		why->hosts[host].silence = (struct xt_silence){ from, to };
}

static void add_facts(struct xtp_run *run, const struct xt_verdict *verdict)
{
	const struct xt_why_life *life = &verdict->life;
	const uint64_t *ticks = verdict->states;
	double wanted = (double)ticks[XTP_RUNNING] + (double)ticks[XTP_RUNNABLE];
	uint64_t known =
		ticks[XTP_RUNNING] + ticks[XTP_RUNNABLE] + ticks[XTP_BLOCKED] + ticks[XTP_OFFLINE];
	bool has_stopped = life->ending && life->has_time;

	XT_ADD_ROW(run, xt_add_table(run, "facts", NULL, XTP_FACTS, facts_columns),
		   xtp_domain(verdict->who), xtp_text(xt_verdict_word(verdict)),
		   xtp_number(ticks[XTP_RUNNING]), xtp_number(ticks[XTP_RUNNABLE]),
		   xtp_number(ticks[XTP_BLOCKED]), xtp_number(ticks[XTP_OFFLINE]),
		   xtp_number(xt_excess(xt_range_ticks(run->trace) * verdict->guest->vcpus, known)),
		   xtp_share((double)ticks[XTP_RUNNABLE], wanted),
		   xtp_share((double)ticks[XTP_OFFLINE], wanted + (double)ticks[XTP_OFFLINE]),
		   verdict->busy_share, xt_ratio(verdict->guest->beside_idle, ticks[XTP_RUNNABLE]),
		   xtp_number(verdict->guest->vcpus), xt_number_if(has_stopped, life->time),
		   xt_number_if(has_stopped && life->successor, life->down));
}

static void report_cause(struct xtp_run *run, struct xtp_table *table,
			 const struct xt_verdict *verdict, enum xt_cause cause)
{
	const struct xt_why_account *worst = verdict->guest->accounts;
	uint64_t ticks = verdict->causes[cause];
	struct xtp_cell share =
		xtp_share((double)ticks, (double)verdict->length * (double)verdict->guest->vcpus);

	for (const struct xt_why_account *each = worst->next; each; each = each->next) {
		if (each->causes[cause] > worst->causes[cause] ||
		    (each->causes[cause] == worst->causes[cause] && each->number < worst->number))
			worst = each;
	}

	struct xtp_cell worst_share = xt_ratio(worst->causes[cause], verdict->length);
	bool is_loss = cause != XT_OWN_WORK && cause < XT_ASLEEP;
	XT_ADD_ROW(run, table, xtp_text(xt_cause_word(cause)), xtp_number(ticks), share,
		   xtp_number(worst->number), worst_share);
	if (share.real >= XT_MIN_SHOWN_SHARE ||
	    (verdict->kind == XT_VERDICT_CAUSE && cause == verdict->cause))
		XT_SAY(run, "  %3.0f%%  %9s  %s%s", 100 * share.real, xt_format_ticks(run, ticks),
		       xt_why_format_cause(cause),
		       is_loss && worst_share.real >= WORST_PER_MEAN * share.real
			       ? xt_format(run, " (%.0f%% of vCPU %u)", 100 * worst_share.real,
					   worst->number)
			       : "");
}

static void report_causes(struct xtp_run *run, const struct xt_verdict *verdict)
{
	struct xtp_table *table = xt_add_table(run, "causes", NULL, XTP_ROWS, causes_columns);
	uint64_t vcpus = verdict->guest->vcpus;
	bool is_done[XT_CAUSES] = { false };

	if (!vcpus || !verdict->length)
		return;
	XT_SAY(run, "%s", "");
	XT_SAY(run, "In %s%s, its %s:", xt_format_ticks(run, verdict->length),
	       verdict->busy_share.is_known ? xt_format(run, ", on a host that was %.0f%% busy",
							100 * verdict->busy_share.real)
					    : "",
	       vcpus == 1 ? "vCPU was" : xt_format(run, "%" PRIu64 " vCPUs were", vcpus));
	for (size_t i = 0; i < XT_CAUSES; i++) {
		enum xt_cause largest = XT_CAUSES;

		for (enum xt_cause cause = 0; cause < XT_CAUSES; cause++) {
			if (!is_done[cause] && (largest == XT_CAUSES ||
						verdict->causes[cause] > verdict->causes[largest]))
				largest = cause;
		}
		is_done[largest] = true;
		if (verdict->causes[largest])
			report_cause(run, table, verdict, largest);
	}
}

static void report_holders(struct xtp_run *run, const struct xt_verdict *verdict, bool is_shown)
{
	struct xtp_table *table = xt_add_table(run, "ran_instead", NULL, XTP_ROWS, holders_columns);
	struct xtp_cell first[HOLDERS_IN_TEXT + 1] = { 0 };

	for (const struct xt_why_part *part = verdict->guest->lists[XT_RAN_INSTEAD]; part;
	     part = part->next) {
		struct xtp_cell share = xt_ratio(part->ticks, verdict->states[XTP_RUNNABLE]);
		size_t place = HOLDERS_IN_TEXT;

		share.who = (struct xtp_who){ verdict->who.host, part->key, 0 };
		if (part->ticks)
			XT_ADD_ROW(run, table, xtp_domain(share.who), share);
		for (; place && first[place - 1].real < share.real; place--)
			first[place] = first[place - 1];
		first[place] = share;
	}
	for (size_t i = 0; is_shown && i < HOLDERS_IN_TEXT && first[i].real >= XT_MIN_SHOWN_SHARE;
	     i++) {
		uint16_t domain = first[i].who.domain;

		if (!i)
			XT_SAY(run, "While it waited, the CPU that it then got was held by:");
		XT_SAY(run, "  %3.0f%%  %s", 100 * first[i].real,
		       domain == verdict->who.domain ? "its own other vCPUs"
		       : domain == XTP_IDLE	     ? "nobody: it was idle, or waking up"
					    : xt_format_domain(run, verdict->who.host, domain));
	}
}

static void report_stalls(struct xtp_run *run, const struct xt_why_guest *guest)
{
	struct xtp_table *table = xt_stalls_add_table(run);

	for (size_t i = 0; i < guest->stall_count; i++) {
		const struct xt_stall *stall = &guest->stalls[i];

		xt_stalls_add_row(run, table, stall, xt_cause_word(stall->cause));
		if (!i)
			XT_SAY(run, "The longest times for which it could not run:");
		if (i < STALLS_IN_TEXT)
			XT_SAY(run, "  %s%s at %s, vCPU %u: %s", stall->is_open ? "at least " : "",
			       xt_format_ticks(run, xt_stall_ticks(stall)),
			       run->api->spell(run, XTP_TIME, xtp_number(stall->from)),
			       stall->who.vcpu, xt_why_format_cause(stall->cause));
	}
	table = xt_worst_add_table(run, NULL);
	for (size_t i = 0; i < guest->worst.count; i++)
		xt_worst_add_row(run, table, &guest->worst.waits[i]);
}

static bool has_agent(const struct xtp_trace *trace, const struct xt_why_guest *guest)
{
	for (size_t i = 0; i < trace->node_count; i++) {
		if (trace->nodes[i]->events && xt_why_guest_has(guest, trace->nodes[i]->who))
			return true;
	}
	return false;
}

static void report_not_examined(struct xtp_run *run,
				const struct xt_why_devices devices[XT_DEVICE_TYPES],
				bool has_exits, bool has_inside)
{
	struct xtp_table *table =
		xt_add_table(run, "not_examined", NULL, XTP_LIST, not_examined_columns);
	const struct {
		bool is_examined;
		const char *word;
		const char *phrase;
	} things[] = {
		{ devices[XT_DISK_TYPE].is_examined, "disk", "disks" },
		{ devices[XT_NETWORK_TYPE].is_examined, "network", "networks" },
		{ has_exits, "exits", "Xen's work on exits and hypercalls" },
		{ has_inside, "inside", "what ran inside" },
	};
	const char *text = "";

	for (size_t i = 0; i < sizeof(things) / sizeof(*things); i++) {
		if (things[i].is_examined)
			continue;
		XT_ADD_ROW(run, table, xtp_text(things[i].word));
		text = xt_format(run, "%s%s%s", text, *text ? ", " : "", things[i].phrase);
	}
	if (*text)
		XT_SAY(run, "Not examined: %s.", text);
}

static void report_cautions(struct xtp_run *run, const struct xt_verdict *verdict)
{
	const struct xt_why_guest *guest = verdict->guest;
	struct xt_cautions cautions = xt_cautions_begin(run);
	double unknown = xtp_share((double)verdict->causes[XT_NOT_KNOWN_WHY],
				   (double)verdict->length * (double)guest->vcpus)
				 .real;

	if (unknown >= MAX_UNMENTIONED_SHARE)
		xt_caution(
			&cautions, "unknown-time",
			"Its state is unknown for %.0f%% of its vCPUs' time. Xen logs only changes.",
			100 * unknown);
	else if (verdict->unseen_cpus)
		xt_caution(
			&cautions, "unknown-holder",
			"Who held some CPUs is not known. A vCPU that never left one is not counted.");
	xt_why_note_sampled_share(&cautions, guest);
	if (guest->worst.count && guest->worst.waits[0].was_silent && !verdict->causes[XT_CAPPED] &&
	    xt_is_stall(run->trace,
			guest->worst.waits[0].stay.to - guest->worst.waits[0].stay.began))
		xt_caution(
			&cautions, "silent-wait",
			"No CPU logged anything during the worst wait, so the whole host may have stalled.");
}

static void report_guest(struct xtp_run *run, struct xt_why_guest *guest)
{
	if (!guest->vcpus && !run->trace->is_interval) {
		run->api->fail(
			run, "no-such-domain",
			"no runstate record names domain %u%s; `xentrail why FILE` lists the guests that some do",
			run->trace->subject.domain,
			run->trace->has_filter ? ", or --filter leaves it out" : "");
		return;
	}

	const struct xt_verdict verdict = xt_why_judge(run, guest);
	uint64_t waited = verdict.states[XTP_RUNNABLE];
	add_facts(run, &verdict);
	XT_SAY(run, "%s", xt_why_format_verdict(run, &verdict));
	xt_why_report_evidence(run, &verdict);
	report_causes(run, &verdict);
	report_holders(run, &verdict,
		       (double)waited >= XT_MIN_SHOWN_SHARE * (double)verdict.length);
	xt_why_report_waiters(run, guest, waited);
	report_stalls(run, guest);
	XT_SAY(run, "%s", "");
	report_not_examined(run, guest->devices, guest->has_exits, has_agent(run->trace, guest));
	for (enum xt_device_type type = 0; type < XT_DEVICE_TYPES && !run->trace->is_interval;
	     type++)
		xt_devices_note_missing(run, &((struct xt_why *)run->state)->devices, type,
					&verdict.who);
	xt_why_report_next_step(run, &verdict);
	report_cautions(run, &verdict);
}

static int compare_verdicts(const void *first, const void *second)
{
	const struct xt_verdict *a = first;
	const struct xt_verdict *b = second;

	if (a->kind != b->kind)
		return a->kind > b->kind ? -1 : 1;
	if (a->kind >= XT_VERDICT_RESTARTED &&
	    xt_why_weigh_evidence(&a->life) != xt_why_weigh_evidence(&b->life))
		return xt_why_weigh_evidence(&b->life) - xt_why_weigh_evidence(&a->life);
	if (a->kind == XT_VERDICT_CAUSE && a->lost_share != b->lost_share)
		return a->lost_share > b->lost_share ? -1 : 1;
	return xtp_domain_key(a->who) < xtp_domain_key(b->who) ? -1 : 1;
}

static bool has_existed(struct xtp_run *run, const struct xt_why_guest *guest)
{
	const struct xt_why_domain *domain = guest->domains;

	while (domain && !domain->has_existed &&
	       !run->api->describe(run, domain->who, "crash.reason"))
		domain = domain->next;
	return domain;
}

static void report_all(struct xtp_run *run)
{
	const struct xtp_api *api = run->api;
	const struct xt_why *why = run->state;
	struct xtp_table *table = xt_add_table(run, "guests", NULL, XTP_ROWS, guests_columns);
	struct xt_why_guest *guest;
	size_t count = 0;
	bool has_exits = false;
	struct xt_why_devices devices[XT_DEVICE_TYPES] = { 0 };

	while (api->entry(why->guests, count, NULL))
		count++;

	struct xt_verdict *verdicts = api->allocate(run, (count + 1) * sizeof(*verdicts));
	count = 0;
	for (size_t i = 0; verdicts && (guest = api->entry(why->guests, i, NULL)); i++) {
		if (guest->vcpus && has_existed(run, guest))
			verdicts[count++] = xt_why_judge(run, guest);
		has_exits |= guest->has_exits;
		for (enum xt_device_type type = 0; type < XT_DEVICE_TYPES; type++)
			devices[type].is_examined |= guest->devices[type].is_examined;
	}
	if (count)
		qsort(verdicts, count, sizeof(*verdicts), compare_verdicts);
	for (const struct xt_verdict *verdict = verdicts; count && verdict < verdicts + count;
	     verdict++) {
		const struct xt_stall *stall = verdict->guest->stalls;
		const char *host = run->trace->host_count > 1
					   ? run->trace->hosts[verdict->who.host]->name
					   : NULL;
		const char *line = xt_why_format_verdict(run, verdict);

		XT_ADD_ROW(run, table, xtp_domain(verdict->who), xtp_text(xt_verdict_word(verdict)),
			   xtp_real(verdict->lost_share),
			   xt_number_if(verdict->guest->stall_count, xt_stall_ticks(stall)),
			   xtp_text(line));
		XT_SAY(run, "%-15s  %s%s%s", xt_verdict_word(verdict), host ?: "", host ? ": " : "",
		       line);
	}
	if (!count)
		XT_SAY(run,
		       "The trace has no runstates of any guest; record with -e sched.min, or with all events.");
	XT_SAY(run, "%s", "");
	report_not_examined(run, devices, has_exits, run->trace->node_count);
	XT_SAY(run, "Next: `xentrail why DOMAIN FILE` gives the evidence for one guest.");
	xt_cautions_begin(run);
}

static void report(struct xtp_run *run)
{
	struct xt_why *why = run->state;

	if (!why->hosts)
		return;
	xt_why_finish(run);
	if (why->subject)
		report_guest(run, why->subject);
	else
		report_all(run);
}

const struct xtp_plugin xt_report_why = {
	XT_REPORT("why", struct xt_why),
	.summary = "why each guest was slow; `xentrail why DOMAIN FILE` has one's evidence",
	.needs = (const char *const[]){ "threads", "power", NULL },
	.wants = xt_why_wants,
	.begin = xt_why_begin,
	.event = xt_why_on_event,
	.stay = xt_why_on_stay,
	.silence = on_silence,
	.report = report,
	.enter = xt_why_on_entry,
};
