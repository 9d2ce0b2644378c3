/* The guest's threads that were kept waiting, and the one that held others up, from the report
 * `threads`. */
#include <inttypes.h>

#include "dom0/analysis/reports/why/why.h"

/* Of the range. A thread that held others up for less is not worth a line. */
#define MIN_HELD_UP_SHARE 0.1

enum {
	WAITERS_IN_TEXT = 5,
};

static const struct xtp_column columns[] = {
	{ "pid", XTP_ID, 0 },	   { "tid", XTP_ID, 0 },
	{ "comm", XTP_TEXT, 0 },   { "waited", XTP_DURATION, XTP_RANKS },
	{ "share", XTP_SHARE, 0 }, { 0 },
};

struct waiter {
	struct xtp_cell tid;
	struct xtp_cell comm;
	struct xtp_cell waited;
	struct xtp_cell share;
};

static void describe_waiter(struct xtp_run *run, const struct waiter *waiter)
{
	const struct xtp_api *api = run->api;
	const char *waited = api->spell(run, XTP_DURATION, waiter->waited);
	double percent = 100 * waiter->share.real;

	if (!waiter->tid.is_known)
		XT_SAY(run, "  %3.0f%%  threads that are not known, for %s", percent, waited);
	else if (!waiter->tid.number)
		XT_SAY(run, "  %3.0f%%  interrupts that woke no thread, for %s", percent, waited);
	else
		XT_SAY(run, "  %3.0f%%  %s (thread %" PRIu64 "), for %s", percent,
		       api->spell(run, XTP_TEXT, waiter->comm), waiter->tid.number, waited);
}

static const struct xtp_column holders_columns[] = {
	{ "pid", XTP_ID, 0 },
	{ "tid", XTP_ID, 0 },
	{ "comm", XTP_TEXT, 0 },
	{ "held_up", XTP_DURATION, XTP_RANKS },
	{ 0 },
};

static void report_holders(struct xtp_run *run, const struct xt_why_guest *guest)
{
	const struct xtp_api *api = run->api;
	const struct xtp_table *threads = api->find_table(run, "threads", "threads");
	struct xtp_table *table =
		xt_add_table(run, "held_others_up", NULL, XTP_ROWS, holders_columns);
	uint64_t most = 0;
	size_t worst = 0;

	for (size_t i = 0; i < api->count_rows(threads); i++) {
		struct xtp_cell held_up = api->cell(threads, i, "held_up");

		if (!held_up.number ||
		    !xt_why_guest_has(guest, api->cell(threads, i, "domain").who))
			continue;
		XT_ADD_ROW(run, table, api->cell(threads, i, "pid"), api->cell(threads, i, "tid"),
			   api->cell(threads, i, "comm"), held_up);
		if (held_up.number > most) {
			most = held_up.number;
			worst = i;
		}
	}
	if (xt_ratio(most, xt_range_ticks(run->trace)).real >= MIN_HELD_UP_SHARE)
		XT_SAY(run,
		       "Inside it, threads waited longest for %s (thread %" PRIu64
		       "): they slept for %s in all while it was busy, until it woke them.",
		       api->spell(run, XTP_TEXT, api->cell(threads, worst, "comm")),
		       api->cell(threads, worst, "tid").number, xt_format_ticks(run, most));
}

void xt_why_report_waiters(struct xtp_run *run, const struct xt_why_guest *guest, uint64_t waited)
{
	const struct xtp_api *api = run->api;
	const struct xtp_table *threads = api->find_table(run, "threads", "threads");
	struct xtp_table *table =
		run->trace->node_count ? xt_add_table(run, "kept_waiting", NULL, XTP_ROWS, columns)
				       : NULL;
	struct waiter first[WAITERS_IN_TEXT + 1] = { 0 };
	bool knows_any = false;

	for (size_t i = 0; i < api->count_rows(threads); i++) {
		struct waiter waiter = { api->cell(threads, i, "tid"),
					 api->cell(threads, i, "comm"),
					 api->cell(threads, i, "waited") };
		size_t place = WAITERS_IN_TEXT;

		if (!waiter.waited.number ||
		    !xt_why_guest_has(guest, api->cell(threads, i, "domain").who))
			continue;
		waiter.share = xt_ratio(waiter.waited.number, waited);
		XT_ADD_ROW(run, table, api->cell(threads, i, "pid"), waiter.tid, waiter.comm,
			   waiter.waited, waiter.share);
		knows_any |= waiter.tid.is_known;
		for (; place && first[place - 1].share.real < waiter.share.real; place--)
			first[place] = first[place - 1];
		first[place] = waiter;
	}
	for (size_t i = 0;
	     knows_any && i < WAITERS_IN_TEXT && first[i].share.real >= XT_MIN_SHOWN_SHARE; i++) {
		if (!i)
			XT_SAY(run, "Inside it, these were kept waiting:");
		describe_waiter(run, &first[i]);
	}
	if (run->trace->node_count)
		report_holders(run, guest);
}
